"""labels.csv, as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from offline_train.data.track import SPLITS, Track
from offline_train.errors import DataError

_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f]")
_COLUMNS = {
    "file": "file",
    "labels": "labels",
    "label": "labels",
    "genre": "labels",
    "artist": "artist",
    "split": "split",
    "collection": "collection",
}
_SPLITS = {name: name for name in ("", *SPLITS, "excluded")} | {
    "training": "train",
    "val": "valid",
    "validation": "valid",
}


def read_table(path: Path) -> list[Track]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from None
    tracks: dict[Path, Track] = {}
    for line, row in _rows(path, text):
        if not row["file"]:
            raise DataError(f"{path}, line {line}: the file column is empty")
        split = _SPLITS.get(row.get("split", "").casefold())
        if split is None:
            raise DataError(
                f"{path}, line {line}: unknown split {row['split']!r}; "
                "use train, valid, test or excluded"
            )
        labels = tuple(filter(None, map(tidy_name, row["labels"].split("|"))))
        artist, collection = tidy_name(row.get("artist", "")), row.get("collection", "")
        track = Track(_locate(path.parent, row["file"]), labels, artist, split, collection)
        if tracks.setdefault(track.file, track) != track:
            raise DataError(
                f"{path}, line {line}: {row['file']} is listed twice with different values; "
                "give it one row, with several labels as a|b"
            )
    return one_spelling([track for track in tracks.values() if track.split != "excluded"])


def tidy_name(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(_CONTROL.sub(" ", text).split()))


def one_spelling(tracks: list[Track]) -> list[Track]:
    """Labels that differ only in letter case are one label, in its commonest spelling."""
    counts = Counter(label for track in tracks for label in track.labels)
    return spelt_as(tracks, [label for label, _ in counts.most_common()])


def spelt_as(tracks: list[Track], labels: Sequence[str]) -> list[Track]:
    spelling = {label.casefold(): label for label in reversed(labels)}
    return [
        replace(track, labels=tuple({spelling.get(x.casefold(), x): None for x in track.labels}))
        for track in tracks
    ]


def _rows(path: Path, text: str) -> list[tuple[int, dict[str, str]]]:
    """The rows under the header, which is the first line to name both needed columns."""
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise DataError(f"{path}, line {reader.line_num}: {error}") from None
        for index, (_, cells) in enumerate(lines):
            names = [cell.casefold() for cell in cells]
            if {"file", "labels"} <= {_COLUMNS.get(name) for name in names}:
                body = [
                    (line, row) for line, row in lines[index + 1 :] if any(row) and row != cells
                ]
                return _named(path, names, body)
    raise DataError(f"{path}: no header row with the columns 'file' and 'labels'")


def _named(
    path: Path, names: list[str], body: list[tuple[int, list[str]]]
) -> list[tuple[int, dict[str, str]]]:
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        if name in _COLUMNS and places.setdefault(_COLUMNS[name], place) != place:
            first = names[places[_COLUMNS[name]]]
            raise DataError(f"{path}: the columns {first!r} and {name!r} mean the same; keep one")
    rows = []
    for line, cells in body:
        if any(cells[len(names) :]):
            raise DataError(
                f"{path}, line {line}: more values than columns; "
                "put quotes around a value that holds the separator"
            )
        if len(cells) == 1:
            raise DataError(f"{path}, line {line}: {cells[0]!r} is not a row: it has no separator")
        padded = cells + [""] * len(names)
        rows.append((line, {column: padded[place] for column, place in places.items()}))
    return rows


def _locate(folder: Path, name: str) -> Path:
    """A table from Windows has backslashes, and one from a Mac may compose accents otherwise."""
    slashed = name.replace("\\", "/")
    spellings = (name, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed))
    return next((folder / x for x in spellings if (folder / x).exists()), folder / slashed)
