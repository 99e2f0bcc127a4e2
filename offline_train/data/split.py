"""Splits that keep an artist, and copies of one recording, on one side."""

import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from offline_train.data.duplicates import copies_among
from offline_train.data.store import Clip
from offline_train.data.track import Track
from offline_train.errors import DataError
from streamgenre.analysis.estimate import NO_GENRE, UNKNOWN

MIN_TRACKS_PER_LABEL = 8
_VALID_PARTS = 6
_NO_ARTIST = ("", "unknown", "unknown artist", "various", "various artists")


def require_enough(tracks: list[Track]) -> None:
    counts = Counter(genre for track in tracks for genre in track.genres)
    if len(counts) < 2:
        raise DataError(f"training needs at least two labels, and found {sorted(counts) or 'none'}")
    if few := [f"{x!r} has {n}" for x, n in sorted(counts.items()) if n < MIN_TRACKS_PER_LABEL]:
        raise DataError(f"each label needs {MIN_TRACKS_PER_LABEL} tracks, but {', '.join(few)}")
    if taken := [label for label in counts if label.casefold() in (UNKNOWN, NO_GENRE)]:
        raise DataError(f"the label {taken[0]!r} is a word that the daemon publishes; rename it")


def without_test(tracks: list[Track]) -> list[Track]:
    """Nor the tracks that have no split of their own and share an artist with `test`."""
    held = {track.artist.casefold() for track in tracks if track.split == "test"} - set(_NO_ARTIST)
    return [x for x in tracks if x.split != "test" and (x.split or x.artist.casefold() not in held)]


def groups_of(clips: list[Clip], *, by_artist: bool = True) -> np.ndarray:
    """A number per clip, the same for copies of a recording, versions of a song, and an artist."""
    first: dict[tuple[str, str], int] = {}
    links = copies_among([clip.signature for clip in clips])
    for index, clip in enumerate(clips):
        keys = [("samples", clip.digest), *(("song", song) for song in clip.track.songs)]
        if by_artist and (artist := clip.track.artist.casefold()) not in _NO_ARTIST:
            keys.append(("artist", artist))
        links += [(index, first.setdefault(key, index)) for key in keys]
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), (len(clips), len(clips)))
    return np.asarray(connected_components(graph, directed=False)[1])


def grouped_folds(clips: list[Clip], folds: int, seed: int) -> list[np.ndarray]:
    strata = [(clip.track.labels or ("",))[0] for clip in clips]
    return stratified_parts(strata, groups_of(clips), folds, seed)


def stratified_parts(
    strata: list[str], groups: np.ndarray, count: int, seed: int
) -> list[np.ndarray]:
    """The indexes of up to `count` parts, with labels spread as evenly as the groups allow."""
    count = min(count, len(set(groups)))
    if count < 2:
        raise DataError("all tracks are by one artist, so none can be held out")
    # scikit-learn wants some label to have `count` tracks. Repeats stay in their own groups.
    repeats = -(-count // max(Counter(strata).values()))
    groups = np.tile(groups, repeats)
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # a label with fewer tracks than parts is fine
        parts = [held for _, held in splitter.split(groups, strata * repeats, groups)]
    return [held[held < len(strata)] for held in parts if len(held)]


def assign_splits(clips: list[Clip], seed: int) -> list[Clip]:
    """Keep given splits. Other clips follow their group, and `valid` is made if there is none."""
    groups = groups_of(clips)
    given = {group: c.track.split for group, c in zip(groups, clips, strict=True) if c.track.split}
    splits = [c.track.split or given.get(g, "train") for g, c in zip(groups, clips, strict=True)]
    if "valid" not in splits and "train" in splits:
        pool = [index for index, split in enumerate(splits) if split == "train"]
        held = {pool[i] for i in grouped_folds([clips[i] for i in pool], _VALID_PARTS, seed)[0]}
        learnable = {x for index in pool if index not in held for x in clips[index].track.labels}
        needed = {groups[i] for i in held if not learnable.issuperset(clips[i].track.labels)}
        for index in held:
            if groups[index] not in needed:  # a label by one artist must still be learnt
                splits[index] = "valid"
    return [replace(c, track=replace(c.track, split=s)) for c, s in zip(clips, splits, strict=True)]


def in_split(clips: list[Clip], split: str) -> list[Clip]:
    return [clip for clip in clips if clip.track.split == split]
