"""Public data sets, as their archives unpack. Each reader gives nothing for another layout."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from offline_train.data.labels import tidy_name
from offline_train.data.track import Track
from offline_train.errors import DataError
from streamgenre.audio.files import audio_files

_FMA_SUBSETS = ("small", "medium", "large", "full")  # each holds those before it
_FMA_COLUMNS = (("track", "genre_top"), ("artist", "id"), ("set", "split"), ("set", "subset"))
_FMA_SPLITS = {"training": "train", "validation": "valid", "test": "test"}
_ISMIR_SPLITS = {"training": "train", "development": "valid", "evaluation": "test"}
_BALLROOM_REPEATS = ("exact", "time", "karaoke", "version")


def fma(data: Path) -> Iterator[Track]:
    """`data` is fma_small or its like, tracks.csv, its folder, or the folder above these."""
    near = (data, data / "fma_metadata", data.parent, data.parent / "fma_metadata")
    is_audio = bool(re.fullmatch(f"fma_({'|'.join(_FMA_SUBSETS)})", data.name))
    tables = [x / "tracks.csv" for x in near[: 4 if is_audio else 2]] + [data]
    table = next((x for x in tables if x.is_file() and _is_fma_table(x)), None)
    if table is None:
        if (is_audio and (data / "000").is_dir()) or any(data.glob("fma_*/000")):
            raise DataError(f"{data}: FMA's genres are in fma_metadata; unpack it beside this")
        return
    folders = [x / f"fma_{name}" for name in _FMA_SUBSETS for x in table.parents[:2]]
    audio = data if is_audio else next((x for x in folders if x.is_dir()), None)
    if audio is None:
        raise DataError(f"{table}: no fma_small or other folder of FMA's audio is beside it")
    subsets = _FMA_SUBSETS[: _FMA_SUBSETS.index(audio.name.removeprefix("fma_")) + 1]
    csv.field_size_limit(1 << 24)  # some biographies are long
    rows = _rows(table)
    header = list(zip(next(rows), next(rows), strict=False))
    if missing := [name for name in _FMA_COLUMNS if name not in header]:
        raise DataError(f"{table}: it lacks the column {' '.join(missing[0])}")
    places = [header.index(name) for name in _FMA_COLUMNS]
    for row in rows:
        if row[0].isdecimal() and len(row) > max(places):
            genre, artist, split, subset = (row[place] for place in places)
            if genre and subset in subsets:
                name = row[0].zfill(6)
                file = audio / name[:3] / f"{name}.mp3"
                yield Track(file, (genre,), f"fma {artist}", _FMA_SPLITS.get(split, ""))


def ismir2004(data: Path) -> Iterator[Track]:
    """In `development`, artist_N is the Nth artist of `training` under another name."""
    aliases: dict[str, str] = {}
    for folder, split in _ISMIR_SPLITS.items():
        table = data / "metadata" / folder / "tracklist.csv"
        rows = [row for row in _rows(table) if row[0] != "class"] if table.is_file() else []
        if short := [row[0] for row in rows if len(row) < 6]:
            raise DataError(f"{table}: {short[0]!r} starts a row of fewer than 6 columns")
        if folder == "training":
            artists = dict.fromkeys(row[1] for row in rows)
            aliases = {f"artist_{n}": artist for n, artist in enumerate(artists, 1)}
        if (audio := data / "audio" / folder).is_dir():
            for genre, artist, _, _, _, file, *_ in rows:
                yield Track(audio / file, (genre,), aliases.get(artist, artist), split)


def extended_ballroom(data: Path) -> Iterator[Track]:
    for index in sorted(data.glob("extendedballroom*.xml"))[-1:]:
        try:
            dances = ElementTree.parse(index).getroot()
        except ElementTree.ParseError as error:
            raise DataError(f"{index}: {error}") from None
        files = {file.stem: file for file in audio_files(data)}
        for dance, song in ((x.tag, song) for x in dances for song in x):
            number = song.get("id", "")
            repeats = [song.get(kind) for kind in _BALLROOM_REPEATS]
            repeats += [link.get("id") for link in song if link.tag in _BALLROOM_REPEATS]
            yield Track(
                files.get(number, data / dance / f"{number}.mp3"),
                (dance,),
                tidy_name(song.get("artist", "")),
                songs=(number, *filter(None, repeats)),
            )


def gtzan_folder(data: Path) -> Path:
    """The folder of genres in the first release or in Kaggle's, else `data` itself."""
    inside = (data / x for x in ("genres", "genres_original", "Data/genres_original"))
    return next((folder for folder in inside if (folder / "blues").is_dir()), data)


def _is_fma_table(path: Path) -> bool:
    return path.name == "tracks.csv" and {"set", "track"} <= set(next(_rows(path), ()))


def _rows(table: Path) -> Iterator[list[str]]:
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        yield from filter(any, csv.reader(file))
