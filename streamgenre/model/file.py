"""A model as one file: a ZIP archive of JSON metadata and ONNX graphs. Reading runs no code."""

import os
import zipfile
import zlib
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from streamgenre.errors import ModelError
from streamgenre.util.atomic import atomic_write

STATES = ("music", "speech", "noise")
FORMAT_VERSION = 1
DEFAULT_MODEL = Path(__file__).with_name("default.sgmodel")
MAX_BYTES = 1 << 30

_MEMBERS = ("card.json", "encoder.onnx", "head.onnx", "encoder-cpu.onnx")


class Metadata(msgspec.Struct, frozen=True, kw_only=True):
    """What a model says of itself. With no `states`, the default model gives the state."""

    format_version: int = FORMAT_VERSION
    name: str
    genres: Annotated[tuple[str, ...], msgspec.Meta(min_length=2)]
    states: tuple[str, ...]
    sample_rate: Annotated[int, msgspec.Meta(ge=4_000, le=192_000)]
    window_seconds: Annotated[int, msgspec.Meta(ge=1, le=120)]
    features: tuple[str, ...] = ()  # the hand-crafted ones that the head reads, in order
    denoise: bool = False  # before the features are measured
    temperature: float = 1.0  # for the record: the head's weights already include it
    training_data: dict[str, Any] = {}
    scores: dict[str, Any] = {}
    notices: str = ""


class _Version(msgspec.Struct):
    format_version: int


class ModelFile(NamedTuple):
    metadata: Metadata
    encoder: bytes  # empty if the head reads samples or hand-crafted features
    head: bytes
    cpu_encoder: bytes = b""  # the same encoder, in a form that is quicker on a CPU


def model_path(name: str | os.PathLike[str] | None) -> Path:
    return DEFAULT_MODEL if name is None or name == "default" else Path(name)


def read_model(path: Path) -> ModelFile:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ModelError(f"{path}: a model may not be larger than 1 GiB")
            metadata = archive.read(_MEMBERS[0])
            version = msgspec.json.decode(metadata, type=_Version).format_version
            if version > FORMAT_VERSION:
                raise ModelError(f"{path}: model format {version} needs a newer streamgenre")
            present = {*archive.namelist(), "head.onnx"}  # only the encoders may be missing
            graphs = (archive.read(name) if name in present else b"" for name in _MEMBERS[1:])
            return ModelFile(msgspec.json.decode(metadata, type=Metadata), *graphs)
    except OSError as error:
        raise ModelError(f"{path}: cannot read the model: {error.strerror}") from None
    except zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError:
        raise ModelError(f"{path}: not a streamgenre model, or a damaged one") from None
    except msgspec.DecodeError as error:
        raise ModelError(f"{path}: the model's metadata is damaged: {error}") from None


def write_model(model: ModelFile, path: Path) -> None:
    """Replace `path` in one step, so that a daemon that reloads never meets half a model."""
    metadata = msgspec.json.format(msgspec.json.encode(model.metadata))
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in zip(_MEMBERS, (metadata, *model[1:]), strict=True):
            if content:
                archive.writestr(zipfile.ZipInfo(name), content)  # undated: rebuilds compare
