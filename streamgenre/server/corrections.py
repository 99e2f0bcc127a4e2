"""Labels that users corrected, kept with their audio as a folder that the trainer reads."""

import contextlib
import csv
import fcntl
import hashlib
import io
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import BinaryIO

import msgspec

from streamgenre.config.values import state_folder
from streamgenre.errors import StorageError
from streamgenre.util.atomic import atomic_write
from streamgenre.util.tables import spreadsheet_text, write_csv

FORMAT_VERSION = 1

_AUDIO_NAME = re.compile(r"\w+\.\w+")


def corrections_folder(state_dir: str) -> Path:
    """Where corrections are kept. An empty `state_dir` means the default state directory."""
    return state_folder(state_dir) / "corrections"


@dataclass(frozen=True)
class Correction:
    """One row of labels.csv.

    `origin` is `track:ID` or `source:NAME`. For a source, `start` and `end` are seconds since
    1970. `predicted` is the label that the model gave.
    """

    file: str
    labels: str
    artist: str
    title: str
    predicted: str
    origin: str
    start: int
    end: int
    added: str
    format: int = FORMAT_VERSION

    @property
    def id(self) -> str:
        return self.file.partition(".")[0]

    def covers(self, origin: str, start: int, end: int) -> bool:
        """Whether it has any of the audio of that span."""
        return self.origin == origin and self.start < end and start < self.end


_COLUMNS = [column.name for column in fields(Correction)]


def tidy_label(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def audio_name(origin: str, start: int, end: int, extension: str) -> str:
    digest = hashlib.sha256(f"{origin} {start} {end}".encode()).hexdigest()
    return f"{digest[:20]}.{extension}"


class Corrections:
    """The stored corrections. Audio is written before its row and removed after it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._table = folder, folder / "labels.csv"

    def all(self) -> list[Correction]:
        """Every correction, oldest first."""
        if not self._table.exists():
            return []
        try:
            with self._table.open(encoding="utf-8-sig", newline="") as table:
                return [self._parse(row) for row in csv.DictReader(table)]
        except (OSError, ValueError, csv.Error, msgspec.ValidationError) as error:
            raise StorageError(
                f"{self._table}: cannot read it ({error}); it must stay as the page wrote it"
            ) from None

    def add(self, new: Correction, write_audio: Callable[[BinaryIO], object]) -> Correction:
        """Store a correction. It replaces those that cover any of the same audio."""
        path = self.folder / new.file
        with self._locked():
            before = self.all()
            if not path.exists():
                with atomic_write(path, durable=True) as file:
                    write_audio(file)
            try:
                kept = [x for x in before if not x.covers(new.origin, new.start, new.end)]
                self._save(before, [*kept, new])
            except BaseException:
                if all(x.file != new.file for x in before):
                    path.unlink(missing_ok=True)
                raise
        return new

    def remove(self, correction_id: str) -> bool:
        """Undo a correction. Returns False if there is no such one."""
        with self._locked():
            before = self.all()
            after = [x for x in before if x.id != correction_id]
            if len(after) < len(before):
                self._save(before, after)
            return len(after) < len(before)

    def _parse(self, row: dict[str, str]) -> Correction:
        texts = {name: _unescaped(text or "") for name, text in row.items() if name}
        if (version := int(texts.get("format", FORMAT_VERSION))) > FORMAT_VERSION:
            raise StorageError(f"{self._table}: format {version} needs a newer streamgenre")
        if list(texts) != _COLUMNS:  # another column would be lost when the table is rewritten
            raise ValueError(f"its columns are not {', '.join(_COLUMNS)}")
        correction = msgspec.convert(texts, Correction, strict=False)
        if not _AUDIO_NAME.fullmatch(correction.file):
            raise ValueError(f"{correction.file!r} is not a file of this folder")
        return correction

    def _save(self, before: list[Correction], after: list[Correction]) -> None:
        text = io.StringIO()
        write_csv(text, _COLUMNS, (list(asdict(x).values()) for x in after))
        with atomic_write(self._table, durable=True) as table:
            table.write(text.getvalue().encode("utf-8-sig"))
        for name in {x.file for x in before} - {x.file for x in after}:
            (self.folder / name).unlink(missing_ok=True)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep other threads and other servers out while the table is rewritten."""
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)
        except OSError as error:
            raise StorageError(f"{self.folder}: {error.strerror}") from None


def _unescaped(cell: str) -> str:
    """Remove the apostrophe that `write_csv` puts before text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and spreadsheet_text(cell[1:]) == cell else cell
