"""The tracks that a DATA argument stands for."""

from pathlib import Path

from offline_train.data.table import one_spelling, read_table, tidy_name
from offline_train.data.track import Track
from offline_train.errors import DataError
from streamgenre.audio.files import audio_files, is_hidden


def find_tracks(data: Path) -> list[Track]:
    """`data` is a table, a folder with a labels.csv, or a folder with a folder per label."""
    if not data.exists():
        raise DataError(f"{data}: no such file or folder")
    if data.is_file():
        tracks = read_table(data)
    elif tables := [path for path in data.iterdir() if path.name.casefold() == "labels.csv"]:
        tracks = read_table(tables[0])
    else:
        tracks = _from_folders(data)
    if not tracks:
        raise DataError(f"{data}: no tracks; give a labels.csv, or a folder of audio per label")
    return tracks


def _from_folders(data: Path) -> list[Track]:
    folders = sorted(path for path in data.iterdir() if path.is_dir() and not is_hidden(path.name))
    tracks = [
        Track(file, (tidy_name(folder.name),)) for folder in folders for file in audio_files(folder)
    ]
    return one_spelling(tracks)
