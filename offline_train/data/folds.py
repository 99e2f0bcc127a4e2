"""Protocols and folds: which tracks train, validate and test.

Every split keeps an artist, a song's versions and the copies of a recording on one side. Tracks
are split first and augmented afterwards.
"""

import logging
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from offline_train.data.clips import Clip
from offline_train.data.duplicates import find_duplicates
from offline_train.data.labels import spelling_key
from offline_train.data.track import Track
from offline_train.errors import DataError
from streamgenre.errors import ConfigError

log = logging.getLogger(__name__)

OFFICIAL, TEST_AND_NINE = "official", "1+9"
ORIGINAL = "original"

_K_FOLD = re.compile(r"([2-9]|[1-9]\d)-fold")
_RATIO = re.compile(r"[1-9]\d?(:[1-9]\d?){1,2}")
_MAX_RATIO_PARTS = 20
_VALID_PARTS = 6
_NO_ARTIST = ("", "unknown", "unknownartist", "various", "variousartists", "va")
_GUEST = re.compile(r"\s+[(\[]?(feat|ft|featuring)\b.*", re.IGNORECASE)


class Example(NamedTuple):
    """A clip, or the copy of it that an effect or a test condition named `variant` makes."""

    clip: Clip
    variant: str = ORIGINAL

    @property
    def label(self) -> str:
        return (self.clip.track.labels or ("",))[0]


class Fold(NamedTuple):
    train: list[Example]
    valid: list[Example]
    test: list[Example]


def artist_key(track: Track) -> str:
    """The main artist in a standard spelling, or "" if it is not known."""
    key = spelling_key(_GUEST.sub("", track.artist))
    return "" if key in _NO_ARTIST else key


def without_test(tracks: list[Track]) -> list[Track]:
    """Leave out the test split, and tracks without a split whose artist is in it."""
    held = {artist_key(track) for track in tracks if track.split == "test"} - {""}
    kept = [x for x in tracks if x.split != "test" and (x.split or artist_key(x) not in held)]
    if left_out := len(tracks) - len(kept):
        log.info("%d tracks of the test split are left out; only 'official' uses them", left_out)
    return kept


def groups_of(clips: Sequence[Clip], *, by_artist: bool = True) -> np.ndarray:
    """A number per clip, the same for copies of a recording, versions of a song, and an artist."""
    first: dict[tuple[str, str], int] = {}
    links = find_duplicates([clip.signature for clip in clips])
    for index, clip in enumerate(clips):
        keys = [("samples", clip.digest), *(("song", song) for song in clip.track.songs)]
        if by_artist and (artist := artist_key(clip.track)):
            keys.append(("artist", artist))
        links += [(index, first.setdefault(key, index)) for key in keys]
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), (len(clips), len(clips)))
    return np.asarray(connected_components(graph, directed=False)[1])


def stratified_parts(
    examples: Sequence[Example], groups: np.ndarray, count: int, seed: int
) -> list[np.ndarray]:
    """The indexes of up to `count` parts, with labels spread as evenly as the groups allow."""
    count, labels = min(count, len(set(groups))), [x.label for x in examples]
    if count < 2:
        return [np.arange(len(labels))]
    # scikit-learn wants some label to have `count` tracks. Repeats stay in their own groups.
    repeats = -(-count // max(Counter(labels).values()))
    groups = np.tile(groups, repeats)
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # a label with fewer tracks than parts is fine
        parts = [held for _, held in splitter.split(groups, labels * repeats, groups)]
    return [held[held < len(labels)] for held in parts if len(held)]


def check_protocol(protocol: str) -> None:
    fixed = protocol in (OFFICIAL, TEST_AND_NINE)
    if not (fixed or _K_FOLD.fullmatch(protocol) or _RATIO.fullmatch(protocol)):
        raise ConfigError(
            f"--protocol {protocol}: give folds such as 5-fold, a ratio such as 8:1:1 or 80:20, "
            f"{TEST_AND_NINE} (one test part and nine folds), or {OFFICIAL}"
        )


def make_folds(clips: list[Clip], protocol: str, seed: int) -> list[Fold]:
    """The folds of a protocol.

    Only clips with one genre are tested, and they alone decide the parts, so that every system is
    tested on the same tracks. The other clips join their artist, or else the training side.
    """
    if protocol == OFFICIAL:
        return [_official(clips)]
    scored = [clip for clip in clips if clip.track.has_one_genre]
    folds = _divide(list(map(Example, scored)), groups_of(scored), protocol, seed)
    if len(scored) < len(clips):
        group = dict(zip(clips, groups_of(clips), strict=True))
        for fold in folds:
            valid, test = ({group[x.clip] for x in side} for side in (fold.valid, fold.test))
            for clip in clips:
                if not clip.track.has_one_genre and group[clip] not in test:
                    (fold.valid if group[clip] in valid else fold.train).append(Example(clip))
    return folds


def leaky_folds(clips: list[Clip], protocol: str, effects: Sequence[str], seed: int) -> list[Fold]:
    """The DenseNet paper's way: copy first, then split, so a track's copies are on both sides."""
    if protocol == OFFICIAL:
        raise ConfigError("--leaky-split makes its own split, so it cannot follow the official one")
    examples = with_copies([Example(x) for x in clips if x.track.has_one_genre], effects)
    return _divide(examples, np.arange(len(examples)), protocol, seed)


def given_split(clips: list[Clip]) -> Fold:
    """The data's own training and validation parts. A clip without a split follows its artist."""
    groups = groups_of(clips)
    held = {x for x, clip in zip(groups, clips, strict=True) if clip.track.split == "valid"}
    fold = Fold([], [], [])
    for group, clip in zip(groups, clips, strict=True):
        is_valid = clip.track.split == "valid" if clip.track.split else group in held
        (fold.valid if is_valid else fold.train).append(Example(clip))
    return fold


def with_validation(fold: Fold, seed: int) -> Fold:
    """If a fold has no validation part, move about a sixth of its training artists there."""
    if fold.valid:
        return fold
    groups = groups_of([x.clip for x in fold.train])
    held = set(groups[stratified_parts(fold.train, groups, _VALID_PARTS, seed)[0]])
    pairs = list(zip(fold.train, groups, strict=True))
    learnt = {label for x, group in pairs if group not in held for label in x.clip.track.labels}
    # A label with only one artist must still be learnt.
    held -= {group for x, group in pairs if not learnt.issuperset(x.clip.track.labels)}
    train, valid = ([x for x, group in pairs if (group in held) == side] for side in (False, True))
    return Fold(train, valid, fold.test)


def with_copies(examples: list[Example], variants: Sequence[str]) -> list[Example]:
    return [Example(x.clip, variant) for x in examples for variant in (ORIGINAL, *variants)]


def _official(clips: list[Clip]) -> Fold:
    """The split that the data gives, less any copy of a test recording."""
    recordings = groups_of(clips, by_artist=False)
    tested = {x for x, clip in zip(recordings, clips, strict=True) if clip.track.split == "test"}
    sides: dict[str, list[Example]] = {"train": [], "valid": [], "test": []}
    for recording, clip in zip(recordings, clips, strict=True):
        if recording in tested and clip.track.split != "test":
            log.warning("left out %s: a copy of it is in the test split", clip.track.file)
        elif clip.track.split != "test" or clip.track.has_one_genre:
            sides[clip.track.split or "train"].append(Example(clip))
    if not (sides["train"] and sides["test"]):
        raise DataError("the protocol 'official' needs data that names a train and a test split")
    return Fold(**sides)


def _divide(examples: list[Example], groups: np.ndarray, protocol: str, seed: int) -> list[Fold]:
    shares = [int(number) for number in re.findall(r"\d+", protocol)]
    is_ratio = bool(_RATIO.fullmatch(protocol))
    wanted = min(sum(shares) // math.gcd(*shares), _MAX_RATIO_PARTS) if is_ratio else sum(shares)
    parts = stratified_parts(examples, groups, wanted, seed)
    count = len(parts)
    if count < (len(shares) if is_ratio else wanted):
        raise DataError(
            f"the protocol {protocol} needs {wanted} parts, but the artists and tracks fill {count}"
        )

    def fold(test: Iterable[int], valid: Iterable[int] = ()) -> Fold:
        sides = (set(range(count)) - {*test, *valid}, valid, test)
        return Fold(*([examples[i] for n in sorted(side) for i in parts[n]] for side in sides))

    if protocol == TEST_AND_NINE:
        return [fold([0], [n]) for n in range(1, count)]
    if not is_ratio:
        return [fold([n]) for n in range(count)]
    test, *valid = (max(1, round(count * share / sum(shares))) for share in shares[:0:-1])
    if test + sum(valid) >= count:
        raise DataError(f"the protocol {protocol} leaves no tracks to train on")
    return [fold(range(test), range(test, test + sum(valid)))]
