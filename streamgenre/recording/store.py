"""Where recordings lie: recordings/SOURCE/DATE/DATETIME.opus. docs/recording.md has the format."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from streamgenre.util.atomic import RECORDINGS_MARKER, atomic_write

FORMAT_VERSION = 1
SAMPLE_RATE = 48_000
FILE_SECONDS = 3600  # no file passes a full hour of UTC

_SETTINGS_FILE = "source.json"
_NAME = re.compile(r"(\d{4}-\d\d-\d\dT\d{6}Z)(?:-(\d+))?\.opus")


class RecordedFile(NamedTuple):
    start: int
    number: int  # tells apart files that start in the same second
    path: Path


class _SourceFile(msgspec.Struct):
    record_days: Annotated[int, msgspec.Meta(ge=1)]


def recordings_folder(state_folder: Path) -> Path:
    return state_folder / "recordings"


def source_folder(root: Path, key: str) -> Path:
    """A source's folder. Only characters that a path would misread are escaped, as in a URL."""
    return root / re.sub(r"[%/]|^\.", lambda match: f"%{ord(match[0]):02X}", key)


def prepare(root: Path, key: str, days: int) -> None:
    """Make a source's private folder. It notes `days`, so that files expire after it is retired."""
    root.mkdir(0o700, parents=True, exist_ok=True)
    folder = source_folder(root, key)
    folder.mkdir(0o700, exist_ok=True)
    if not (root / RECORDINGS_MARKER).exists():
        _write_json(root / RECORDINGS_MARKER, {"format_version": FORMAT_VERSION})
    if days_to_keep(folder) != days:
        _write_json(folder / _SETTINGS_FILE, _SourceFile(days))


def days_to_keep(folder: Path) -> int | None:
    try:
        content = (folder / _SETTINGS_FILE).read_bytes()
        return msgspec.json.decode(content, type=_SourceFile).record_days
    except OSError, msgspec.DecodeError:
        return None


def create_file(folder: Path, start: int) -> Path:
    """Create a new, empty, private file for the audio that begins at `start`."""
    day = folder / _date(start)
    day.mkdir(0o700, exist_ok=True)
    stem = f"{datetime.fromtimestamp(start, UTC):%Y-%m-%dT%H%M%SZ}"
    for number in itertools.count(1):
        path = day / (f"{stem}.opus" if number == 1 else f"{stem}-{number}.opus")
        with contextlib.suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
            break
    return path


def files_in(folder: Path, start: int | None = None) -> Iterator[RecordedFile]:
    """A source's files, oldest first, from the hour of `start` on. Others' files are ignored."""
    first_day = "" if start is None else _date(start)
    for day in sorted(name for name in _names_in(folder) if name >= first_day):
        found = []
        for match in filter(None, map(_NAME.fullmatch, _names_in(folder / day))):
            with contextlib.suppress(ValueError):
                begins = int(datetime.fromisoformat(match[1]).timestamp())
                if start is None or hour_end(begins) > start:
                    found.append(RecordedFile(begins, int(match[2] or 1), folder / day / match[0]))
        yield from sorted(found)


def delete(file: RecordedFile) -> None:
    file.path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # it goes only with its last file
        file.path.parent.rmdir()


def hour_end(timestamp: int) -> int:
    return (timestamp // FILE_SECONDS + 1) * FILE_SECONDS


def _date(timestamp: int) -> str:
    return datetime.fromtimestamp(timestamp, UTC).date().isoformat()


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError, NotADirectoryError:
        return []


def _write_json(path: Path, content: object) -> None:
    with atomic_write(path) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(msgspec.json.encode(content))
