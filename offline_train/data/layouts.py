"""The tracks that a DATA argument stands for."""

from pathlib import Path

from offline_train.data.datasets import extended_ballroom, fma, gtzan_folder, ismir2004
from offline_train.data.table import one_spelling, read_table, tidy_name
from offline_train.data.track import Track
from offline_train.errors import DataError
from streamgenre.audio.files import audio_files, is_hidden


def find_tracks(data: Path) -> list[Track]:
    """`data` is a table, a folder with a labels.csv, a public data set, or a folder per label."""
    if not data.exists():
        raise DataError(f"{data}: no such file or folder")
    inside = data.iterdir() if data.is_dir() else ()
    if tables := [path for path in inside if path.name.casefold() == "labels.csv"]:
        tracks = read_table(tables[0])
    elif data.is_file():
        tracks = [*fma(data.absolute())] or read_table(data)
    else:
        tracks = [*fma(data.absolute()), *ismir2004(data), *extended_ballroom(data)]
        tracks = tracks or _from_folders(gtzan_folder(data))
    if not tracks:
        raise DataError(f"{data}: no tracks; give a labels.csv, or a folder of audio per label")
    return tracks


def _from_folders(data: Path) -> list[Track]:
    folders = sorted(path for path in data.iterdir() if path.is_dir() and not is_hidden(path.name))
    tracks = [
        Track(file, (tidy_name(folder.name),)) for folder in folders for file in audio_files(folder)
    ]
    return one_spelling(tracks)
