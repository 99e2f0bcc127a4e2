"""Reads a table of tracks: our labels.csv, or a playout system's export."""

import csv
import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import charset_normalizer

from offline_train.data.labels import merge_spellings, spelling_key, split_labels, tidy_name
from offline_train.data.track import CORRECTIONS, SPLITS, Track
from offline_train.errors import DataError
from streamgenre.audio.files import audio_files
from streamgenre.util.tables import printable

log = logging.getLogger(__name__)

# The usual names of each column, without spaces. `path` may hold a folder or a whole path.
_COLUMNS = {
    "file": "file files filename audiofile soundfile audio datei dateiname fichier",
    "path": "path filepath fullpath pathname location filelocation folder directory pfad",
    "labels": "labels label genre genres category categories categoryname kategorie categorie",
    "artist": "artist artists artistname artist1 performer interpret artiste",
    "split": "split",
    "collection": "collection",
}
# Names that count only in a table that has none of the above for that column.
_FALLBACKS = {
    "labels": "group groupname subcategory subgenre style class tag tags",
    "artist": "albumartist author composer",
}
_CORRECTION_COLUMNS = {"predicted", "origin", "format"}
_SPLITS = {name: name for name in ("", *SPLITS, "excluded")} | {
    "training": "train",
    "val": "valid",
    "validation": "valid",
    "testing": "test",
}
_LINES_BEFORE_HEADER = 50


class DataOptions(NamedTuple):
    """The options that tell how to read the data, where that cannot be detected."""

    labels_from: str | None = None
    file_column: str | None = None
    label_column: str | None = None
    artist_column: str | None = None
    audio_root: Path | None = None


def read_table(path: Path, options: DataOptions) -> list[Track]:
    lines = _lines(path)
    start, delimiter, header = _find_header(path, lines, options)
    columns = _choose_columns(path, header, options)
    is_corrections = set(header) >= _CORRECTION_COLUMNS
    if not is_corrections:
        _log_columns(header, columns)
    rows = []
    for line, cells in _records(path, lines, start + 1, delimiter, header):
        row = {role: cells[place] for role, place in columns.items()}
        if name := _file_name(row.get("path", ""), row.get("file", "")):
            rows.append((line, name, row))
        else:
            log.warning("skipped %s, line %d: it names no file", path, line)

    finder = _FileFinder(options.audio_root or path.parent, [name for _, name, _ in rows])
    tracks: dict[Path, tuple[object, Track]] = {}
    for line, name, row in rows:
        where = f"{path}, line {line}"
        split = _SPLITS.get(row.get("split", "").casefold())
        if split is None:
            raise DataError(
                f"{where}: unknown split {row['split']!r}; use train, valid, test or excluded"
            )
        labels, artist = split_labels(row["labels"]), tidy_name(row.get("artist", ""))
        collection = CORRECTIONS if is_corrections else row.get("collection", "")
        track = Track(finder.find(name, where), labels, artist, split, collection)
        meaning = set(map(spelling_key, labels)), spelling_key(artist), split
        if tracks.setdefault(track.file, (meaning, track))[0] != meaning:
            raise DataError(
                f"{where}: {name} is listed twice with different values; "
                "give it one row, with several labels as a|b"
            )
    return merge_spellings([track for _, track in tracks.values() if track.split != "excluded"])


def _lines(path: Path) -> list[str]:
    text = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100
    ).best()
    if text is None or "\0" in str(text):
        raise DataError(f"{path}: not a table in text form; save it as CSV")
    if not str(text).strip():
        raise DataError(f"{path}: the file is empty")
    return [f"{line}\n" for line in re.split(r"\r*\n|\r", str(text))]


def _name_key(name: str) -> str:
    return re.sub(r"[\W_]", "", spelling_key(tidy_name(name)))


def _candidates(header: list[str], options: DataOptions) -> dict[str, list[int]]:
    """For each role, the places of the columns that may have it."""
    keys = list(map(_name_key, header))
    given = {
        "file": options.file_column,
        "labels": options.label_column,
        "artist": options.artist_column,
    }
    taken = {_name_key(name) for name in given.values() if name}

    def places(names: set[str]) -> list[int]:
        return [place for place, key in enumerate(keys) if key in names]

    found = {}
    for role, usual in _COLUMNS.items():
        if name := given.get(role):
            found[role] = places({_name_key(name)})
        elif not (role == "path" and options.file_column):
            fallbacks = set(_FALLBACKS.get(role, "").split())
            found[role] = places(set(usual.split()) - taken) or places(fallbacks - taken)
    return {role: places for role, places in found.items() if places}


def _find_header(path: Path, lines: list[str], options: DataOptions) -> tuple[int, str, list[str]]:
    """The index, delimiter and cells of the first line that names a file and a label column."""
    closest: tuple[tuple[int, int], list[str], set[str]] = (0, 0), [], set()
    for index, line in enumerate(lines[:_LINES_BEFORE_HEADER]):
        for delimiter in ",;\t|":
            cells = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            header = list(map(tidy_name, cells))
            roles = set(_candidates(header, options))
            if "labels" in roles and roles & {"file", "path"}:
                return index, delimiter, header
            if (merit := (len(roles), len(header))) > closest[0]:
                closest = merit, header, roles
    _, header, roles = closest
    wanted = {
        f"--file-column {options.file_column or 'NAME'}": roles & {"file", "path"},
        f"--label-column {options.label_column or 'NAME'}": "labels" in roles,
    }
    raise DataError(
        f"{path}: no header row names a column of files and one of labels; "
        f"give {' and '.join(option for option, found in wanted.items() if not found)} "
        f"from among: {printable(', '.join(header))[:300]}"
    )


def _choose_columns(path: Path, header: list[str], options: DataOptions) -> dict[str, int]:
    found = _candidates(header, options)
    if options.artist_column and "artist" not in found:
        raise DataError(f"{path}: no column {options.artist_column!r} among: {', '.join(header)}")
    for role, option in (("labels", "label"), ("file", "file"), ("path", "file")):
        if len(places := found.get(role, [])) > 1:
            first, second = (header[place] for place in places[:2])
            raise DataError(
                f"{path}: the columns {first!r} and {second!r} may mean the same; "
                f"choose one with --{option}-column NAME"
            )
    return {role: places[0] for role, places in found.items()}


def _log_columns(header: list[str], columns: dict[str, int]) -> None:
    used = ", ".join(f"{header[place]!r} for the {role}" for role, place in columns.items())
    unused = [repr(x) for place, x in enumerate(header) if x and place not in columns.values()]
    if unused:
        log.info("reading the columns %s; not used: %s", used, ", ".join(unused))


def _records(
    path: Path, lines: list[str], start: int, delimiter: str, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Each row under the header with its line number, as wide as the header."""
    end = max(n for n, line in enumerate(lines, 1) if line.strip())
    reader = csv.reader([*lines[start:end], "\n"], delimiter=delimiter, skipinitialspace=True)
    while (line := start + reader.line_num + 1) <= end:
        where = f"{path}, line {line}"
        try:
            cells = next(reader)
        except csv.Error:  # a value that is longer than the module's limit
            raise DataError(f"{where}: a quote is not closed") from None
        last = start + reader.line_num
        # A value may run over several lines, but not to the end, or over what looks like a row.
        full_rows = sum(x.count(delimiter) >= len(header) - 1 for x in lines[line - 1 : last])
        runs_on = last > end or full_rows > 1
        if runs_on or (last > line and not _parses_strictly(lines[line - 1 : last], delimiter)):
            raise DataError(f"{where}: a quote is not closed")
        cells = [cell.strip() for cell in cells]
        if not any(cells) or list(map(tidy_name, cells)) == header:
            continue
        if any(cells[len(header) :]):
            raise DataError(
                f"{where}: more values than columns; "
                "put quotes around a value that holds the separator"
            )
        if len(cells) == 1:
            raise DataError(f"{where}: {cells[0]!r} is not a row: it has no separator")
        yield line, cells + [""] * len(header)


def _parses_strictly(lines: list[str], delimiter: str) -> bool:
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _file_name(path: str, file: str) -> str:
    """One path from an export's two columns, either of which may already hold all of it."""
    if not file or _parts(path)[-len(_parts(file)) :] == _parts(file):
        return path
    return f"{path}/{file}" if path and not _is_absolute(file) else file


def _is_absolute(name: str) -> bool:
    return bool(re.match(r"[/\\]|[A-Za-z]:|file:", name))


def _parts(name: str) -> tuple[str, ...]:
    """A path's components, so that letter case, accents and the kind of slash do not matter."""
    folded = unicodedata.normalize("NFC", name).casefold()
    return tuple(part for part in re.split(r"[/\\]", folded) if part not in ("", "."))


class _FileFinder:
    """Finds the files that a table lists under `root`, even if it was made on another machine."""

    def __init__(self, root: Path, names: list[str]) -> None:
        if not root.is_dir():
            raise DataError(f"{root}: no such folder")
        self._root = root
        self._listed = Counter(parts[-1:] for parts in set(map(_parts, names)))

    @cached_property
    def _by_name(self) -> dict[tuple[str, ...], dict[tuple[str, ...], Path]]:
        found: dict[tuple[str, ...], dict[tuple[str, ...], Path]] = defaultdict(dict)
        for file in audio_files(self._root):
            parts = _parts("/".join(map(tidy_name, file.relative_to(self._root).parts)))
            found[parts[-1:]][parts] = file
        return found

    def find(self, name: str, where: str) -> Path:
        """The file whose path ends most like `name`. If there is none, a path that is missing."""
        if name.startswith("file:"):
            name = unquote(re.sub("^file:(//[^/]*)?", "", name))
        plain = self._root / name.replace("\\", "/")
        if known := next((x for x in (self._root / name, plain) if os.path.exists(x)), None):
            return known
        parts = _parts("/".join(map(tidy_name, re.split(r"[/\\]", name))))
        # A bare file name is trusted only if no other row has it, as every album has an 01.mp3.
        least = 1 if self._listed[parts[-1:]] <= 1 else 2
        least = least if _is_absolute(name) else len(parts)
        matches = defaultdict(list)
        for own, file in self._by_name.get(parts[-1:], {}).items():
            common = sum(takewhile(bool, map(eq, own[::-1], parts[::-1], strict=False)))
            if common >= min(least, len(own) if _is_absolute(name) else least):
                matches[common, common == len(own)].append(file)
        best = matches[max(matches)] if matches else [plain]
        if len(best) > 1:
            raise DataError(
                f"{where}: {name} may be {best[0]} or {best[1]}; give --audio-root FOLDER"
            )
        return best[0]
