"""Atomic file writes, and the check that a user's output file destroys nothing.

A reader, or a run after a kill or a full disk, finds either the old file or the whole new one.
"""

import contextlib
import io
import os
import re
import stat
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Literal, TextIO

from streamgenre.errors import ConfigError

StrPath = str | os.PathLike[str]
FileKind = Literal["text", "audio", "model", "image"]

RECORDINGS_MARKER = "streamgenre-recordings.json"

_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/[^/]+/fd/\d+")
_LEDGER_FILE = re.compile(r"ledger\.sqlite(-wal|-shm|-journal)?|ledger-unsaved-.*|sources\.lock")
_LIBRARY_FILE = re.compile(r"library\.sqlite(-wal|-shm|-journal)?")
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
# These are text too, but no table or report ever has such a name.
_OTHER_TEXT = re.compile(
    r"\.(asx|conf|crt|cue|ini|key|lrc|m3u8?|pdf|pem|pls|py|sdp|service|sh|srt|toml|xspf|ya?ml)",
    re.I,
)
_KIND_NAMES = {"text": "a table or report", "audio": "audio", "model": "a model", "image": "a PNG"}


@contextlib.contextmanager
def atomic_write(path: StrPath, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` only if the block ends without an error.

    A link is followed, and an old file's permissions are kept. A pipe or /dev/stdout cannot be
    replaced, so it is written directly. With `durable`, the new file outlasts a power cut.
    """
    if _is_stream(path):
        with open(path, "ab") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")  # two writers may race
    try:
        with partial.open("xb") as file:
            _copy_permissions(target, file.fileno())
            yield file
            if durable:
                file.flush()
                os.fsync(file)
        partial.replace(target)
        if durable:
            _sync_folder(target.parent)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def check_output(path: StrPath, kind: FileKind, inputs: Iterable[StrPath] = ()) -> None:
    """Raise ConfigError unless a file of this kind can be written to `path` without harm.

    Call it before long work starts. Inputs that are not files, such as URLs, are ignored.
    """
    if not _is_stream(path) and (reason := _reason_to_refuse(Path(path), kind, inputs)):
        raise ConfigError(f"cannot write {os.fspath(path)}: {reason}")


@contextlib.contextmanager
def binary_output(
    path: StrPath, kind: FileKind, inputs: Iterable[StrPath] = ()
) -> Iterator[BinaryIO]:
    """Check a path that a user named, and write it atomically."""
    check_output(path, kind, inputs)
    with atomic_write(path, durable=True) as file:
        yield file


@contextlib.contextmanager
def text_output(
    path: StrPath, inputs: Iterable[StrPath] = (), *, encoding: str = "utf-8"
) -> Iterator[TextIO]:
    """Check a path that a user named, and write a table or report to it atomically."""
    with binary_output(path, "text", inputs) as file:
        text = io.TextIOWrapper(file, encoding, errors="replace")
        yield text
        text.detach()  # flushes, and leaves the file open for the rename


def _reason_to_refuse(path: Path, kind: FileKind, inputs: Iterable[StrPath]) -> str:
    target = Path(os.path.realpath(path))
    if store := _store_of(target) or _store_of(Path(os.path.abspath(path))):
        return f"it is part of streamgenre's {store}"
    if not target.parent.is_dir():
        return f"there is no folder {target.parent}"
    if target.exists():
        if not target.is_file():
            return "it is a folder" if target.is_dir() else "it is not an ordinary file"
        own = target.stat()
        if any(os.path.exists(x) and os.path.samestat(own, os.stat(x)) for x in inputs):
            return "it would overwrite one of the inputs"
        if not os.access(target, os.R_OK | os.W_OK):
            return "permission denied"
        if own.st_size and not _is_kind(target, kind):
            return f"it would overwrite a file that is not {_KIND_NAMES[kind]}; choose another name"
    return "" if os.access(target.parent, os.W_OK) else f"no permission to write in {target.parent}"


def _store_of(path: Path) -> str:
    if _LEDGER_FILE.fullmatch(path.name):
        return "ledger"
    is_track = path.parent.name == "audio" and os.path.exists(path.parents[1] / "library.sqlite")
    if is_track or _LIBRARY_FILE.fullmatch(path.name):
        return "library"
    if path.parts[-2:] == ("corrections", "labels.csv"):
        return "corrections"
    recorded = any(os.path.exists(folder / RECORDINGS_MARKER) for folder in path.parents)
    return "recordings" if recorded else ""


def _is_kind(path: Path, kind: FileKind) -> bool:
    with path.open("rb") as file:
        head = file.read(8192)
    if kind == "text":
        return not (_CONTROL_BYTES.search(head) or _OTHER_TEXT.fullmatch(path.suffix))
    if kind == "image":
        return head.startswith(b"\x89PNG")
    if kind == "model":
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return "card.json" in archive.namelist()
        return False
    return bool(_CONTROL_BYTES.search(head)) and _is_audio(path)


def _is_audio(path: Path) -> bool:
    import av

    with contextlib.suppress(av.FFmpegError), av.open(f"file:{path}") as container:
        cover = av.stream.Disposition.attached_pic
        streams = container.streams
        return bool(streams.audio) and all(x.disposition & cover for x in streams.video)
    return False


def _is_stream(path: StrPath) -> bool:
    if _DESCRIPTOR.fullmatch(os.path.abspath(path)):
        return True
    return Path(path).is_fifo() or Path(path).is_char_device()


def _copy_permissions(old: Path, descriptor: int) -> None:
    try:
        status = old.stat()
    except FileNotFoundError:
        return
    for owner in (-1, status.st_uid):  # anyone may keep the group, but only root the owner
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, status.st_gid)
    with contextlib.suppress(OSError):  # FAT and some network drives have no permissions
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
