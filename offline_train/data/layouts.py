"""Finds the tracks that a DATA argument stands for, and the stored corrections."""

import logging
from collections import Counter, defaultdict
from pathlib import Path

from offline_train.data.datasets import extended_ballroom, fma, gtzan_folder, ismir2004
from offline_train.data.labels import (
    MIN_TRACKS_PER_LABEL,
    merge_spellings,
    spelling_key,
    split_labels,
    tidy_name,
)
from offline_train.data.table import DataOptions, read_table
from offline_train.data.track import Track
from offline_train.errors import DataError
from offline_train.progress import in_threads
from streamgenre.audio.files import audio_files
from streamgenre.audio.tags import read_tags
from streamgenre.errors import AudioError
from streamgenre.server.corrections import Corrections, corrections_folder

log = logging.getLogger(__name__)

_NO_OPTIONS = DataOptions()
_ONE_ARTIST_SHARE = 0.8


def find_tracks(data: Path, options: DataOptions = _NO_OPTIONS) -> list[Track]:
    """`data` is a table, a folder with a labels.csv, a public data set, or a folder of audio."""
    if not data.exists():
        raise DataError(f"{data}: no such file or folder")
    if data.is_file():
        tracks = [*fma(data.absolute())] or read_table(data, options)
    elif options.labels_from:
        tracks = _from_audio(data, options.labels_from)
    elif tables := [path for path in data.iterdir() if path.name.casefold() == "labels.csv"]:
        tracks = read_table(tables[0], options)
    else:
        tracks = [*fma(data.absolute()), *ismir2004(data), *extended_ballroom(data)]
        tracks = tracks or _from_audio(gtzan_folder(data), None)
    if not any(track.labels for track in tracks):
        raise DataError(
            f"{data}: no tracks with labels; give a folder of files with genre tags, "
            "a folder of audio per label, or a table's own file name"
        )
    return tracks


def read_corrections(place: str) -> list[Track]:
    """`place` is a state directory or its folder of corrections. Empty means the default one."""
    folder = corrections_folder(place)
    if place and not folder.is_dir() and Path(place, "labels.csv").exists():
        folder = Path(place)
    if not Corrections(folder).all():
        raise DataError(f"{folder}: there are no corrections; make some on the page first")
    return read_table(folder / "labels.csv", _NO_OPTIONS)


def _from_audio(data: Path, labels_from: str | None) -> list[Track]:
    """Label each file by its genre tag, or by the folder directly under `data` that it is in."""
    files = list(audio_files(data))
    folders = [tidy_name("".join(file.relative_to(data).parts[:-1][:1])) for file in files]
    if labels_from != "folders":
        tagged = in_threads(_tagged, files, "Reading tags")
        with_genre = sum(bool(track.labels) for track in tagged)
        if labels_from or (with_genre and _folders_are_not_labels(folders, tagged)):
            log.info(
                "the labels are the genre tags, which %d of %d files have", with_genre, len(files)
            )
            return merge_spellings(tagged)
        if with_genre:
            log.info(
                "the labels are the folders' names; for the genre tags, add --labels-from tags"
            )
    if loose := folders.count(""):
        log.warning("%d files are not used, because they are in no label's folder", loose)
    return merge_spellings(
        [Track(x, (name,)) for x, name in zip(files, folders, strict=True) if name]
    )


def _tagged(file: Path) -> Track:
    try:
        tags = read_tags(file)
    except AudioError as error:
        log.debug("%s has no tags: %s", file, error)
        return Track(file, ())
    return Track(file, split_labels(tags.genre), tidy_name(tags.artist))


def _folders_are_not_labels(folders: list[str], tracks: list[Track]) -> bool:
    """Whether most files lie loose, or in folders that stand for artists, letters or numbers."""
    artists = defaultdict(list)
    for name, track in zip(folders, tracks, strict=True):
        artists[spelling_key(name)].append(spelling_key(track.artist))
    sizes = []
    for name, own in artists.items():
        artist, count = Counter(own).most_common(1)[0]
        is_artist = artist and count >= _ONE_ARTIST_SHARE * len(own)
        is_index = len(name) < 2 or name.isdecimal()
        if len(own) >= MIN_TRACKS_PER_LABEL and not (is_artist or is_index):
            sizes.append(len(own))
    if len(sizes) > 1 and 2 * sum(bool(x.labels) for x in tracks) < len(tracks):
        return False
    return len(sizes) < 2 or 2 * sum(sizes) < len(tracks)
