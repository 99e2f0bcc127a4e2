"""Which tracks train, validate and test in each fold. Tracks are split, and only then copied."""

import logging
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offline_train.data.split import assign_splits, groups_of, in_split, stratified_parts
from offline_train.data.store import Clip
from offline_train.errors import DataError
from offline_train.experiments.augment import ORIGINAL
from streamgenre.errors import ConfigError

log = logging.getLogger(__name__)

OFFICIAL, TEST_AND_NINE = "official", "1+9"

_K_FOLD = re.compile(r"([2-9]|[1-9]\d)-fold")
_RATIO = re.compile(r"[1-9]\d?(:[1-9]\d?){1,2}")
_MAX_RATIO_PARTS = 20


class Item(NamedTuple):
    """A track, or an augmented copy of it."""

    clip: Clip
    variant: str = ORIGINAL

    @property
    def label(self) -> str:
        return self.clip.track.labels[0]


class Fold(NamedTuple):
    train: list[Item]
    valid: list[Item]
    test: list[Item]


def check_protocol(protocol: str) -> None:
    fixed = protocol in (OFFICIAL, TEST_AND_NINE)
    if not (fixed or _K_FOLD.fullmatch(protocol) or _RATIO.fullmatch(protocol)):
        raise ConfigError(
            f"--protocol {protocol}: give folds such as 5-fold, a ratio such as 8:1:1 or 80:20, "
            f"{TEST_AND_NINE} (one test part and nine folds), or {OFFICIAL}"
        )


def honest_folds(
    clips: list[Clip], protocol: str, variants: Iterable[str], seed: int, *, validate: bool
) -> list[Fold]:
    """With `validate`, a fold that has no validation part gives up some training artists for it."""
    if protocol == OFFICIAL:
        folds = [_official(clips)]
    else:
        folds = _divide(list(map(Item, clips)), groups_of(clips), protocol, seed)
    return [with_copies(validated(x, seed) if validate else x, variants) for x in folds]


def leaky_folds(clips: list[Clip], protocol: str, variants: Iterable[str], seed: int) -> list[Fold]:
    """The DenseNet paper's way: copy first, then split, so a track's copies are on both sides."""
    if protocol == OFFICIAL:
        raise ConfigError("--leaky-split makes its own split, so it cannot follow the official one")
    items = [Item(clip, variant) for clip in clips for variant in variants]
    return _divide(items, np.arange(len(items)), protocol, seed)


def validated(fold: Fold, seed: int) -> Fold:
    if fold.valid:
        return fold
    unsplit = [replace(x.clip, track=replace(x.clip.track, split="")) for x in fold.train]
    clips = assign_splits(unsplit, seed)
    train, valid = (list(map(Item, in_split(clips, name))) for name in ("train", "valid"))
    return Fold(train, valid, fold.test)


def with_copies(fold: Fold, variants: Iterable[str]) -> Fold:
    return fold._replace(train=[Item(x.clip, variant) for x in fold.train for variant in variants])


def _official(clips: list[Clip]) -> Fold:
    """As the data gives it, but for copies of a test recording."""
    recordings = groups_of(clips, by_artist=False)
    tested = {x for x, clip in zip(recordings, clips, strict=True) if clip.track.split == "test"}
    sides: dict[str, list[Item]] = {"train": [], "valid": [], "test": []}
    for recording, clip in zip(recordings, clips, strict=True):
        if recording in tested and clip.track.split != "test":
            log.warning("left out %s: a copy of it is in the test split", clip.track.file)
        else:
            sides[clip.track.split or "train"].append(Item(clip))
    if not (sides["train"] and sides["test"]):
        raise DataError("the protocol 'official' needs data that names a train and a test split")
    return Fold(**sides)


def _divide(items: list[Item], groups: np.ndarray, protocol: str, seed: int) -> list[Fold]:
    shares = [int(number) for number in re.findall(r"\d+", protocol)]
    is_ratio = bool(_RATIO.fullmatch(protocol))
    wanted = min(sum(shares) // math.gcd(*shares), _MAX_RATIO_PARTS) if is_ratio else sum(shares)
    parts = stratified_parts([item.label for item in items], groups, wanted, seed)
    count = len(parts)
    if count < (len(shares) if is_ratio else wanted):
        raise DataError(
            f"the protocol {protocol} needs {wanted} parts, but the artists and tracks fill {count}"
        )

    def fold(test: Iterable[int], valid: Iterable[int] = ()) -> Fold:
        sides = (set(range(count)) - {*test, *valid}, valid, test)
        return Fold(*([items[i] for n in sorted(side) for i in parts[n]] for side in sides))

    if protocol == TEST_AND_NINE:
        return [fold([0], [n]) for n in range(1, count)]
    if not is_ratio:
        return [fold([n]) for n in range(count)]
    test, *valid = (max(1, round(count * share / sum(shares))) for share in shares[:0:-1])
    if test + sum(valid) >= count:
        raise DataError(f"the protocol {protocol} leaves no tracks to train on")
    return [fold(range(test), range(test, test + sum(valid)))]
