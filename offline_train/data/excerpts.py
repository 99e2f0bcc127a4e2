"""Decodes excerpts from across a track, so that a long song costs no more than a short one."""

import contextlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from streamgenre.analysis.window import SILENCE_DBFS
from streamgenre.audio.decode import Block, open_file, read_container, read_file
from streamgenre.audio.preprocessing import Preprocessor, SecondCutter
from streamgenre.errors import AudioError
from streamgenre.util.arrays import Floats


class Sampling(NamedTuple):
    """How many excerpts to take, and how long. A track that they would cover is taken whole."""

    excerpts: int
    seconds: int


MIN_SECONDS = 2
WIDE = Sampling(4, 30)


def read_excerpts(file: Path, sample_rate: int, sampling: Sampling) -> list[Floats]:
    """Evenly spaced excerpts as the daemon's model would get them, each as (seconds, samples).

    Silent ones are left out. If none is left, the start of the track takes their place.
    """
    total, length = sampling.excerpts * sampling.seconds, duration_of(file)
    excerpts = []
    if length >= total + 1:
        for number in range(sampling.excerpts):
            start = length * (number + 0.5) / sampling.excerpts - sampling.seconds / 2
            # A file that was cut short claims more than it has, and a few formats cannot seek.
            with contextlib.suppress(AudioError, av.FFmpegError):
                excerpts.append(read_seconds(file, sample_rate, sampling.seconds, start))
    return list(filter(has_sound, excerpts)) or [read_seconds(file, sample_rate, total)]


def duration_of(file: Path) -> float:
    """The length in seconds that the file's header states, or 0."""
    with open_file(file) as container:
        return (container.duration or 0) / av.time_base


def has_sound(seconds: Floats) -> bool:
    return bool(seconds.var(1).max() >= 10 ** (SILENCE_DBFS / 10))


def read_seconds(file: Path, sample_rate: int, count: int, start: float = 0) -> Floats:
    """Up to `count` whole seconds in mono, from about `start`, as far as the file decodes."""
    preprocess, seconds = Preprocessor(sample_rate), []
    blocks = _read_from(file, start) if start else read_file(file)
    try:
        for second in islice(SecondCutter().cut(blocks), count):
            seconds.append(preprocess(second)[0])
    except AudioError:
        if len(seconds) < MIN_SECONDS:
            raise
    if len(seconds) < MIN_SECONDS:
        raise AudioError(f"too short: training needs {MIN_SECONDS} s")
    return np.array(seconds)


def _read_from(file: Path, start: float) -> Iterator[Block]:
    with open_file(file) as container:
        container.seek(round(start * av.time_base) + (container.start_time or 0))
        yield from read_container(container)
