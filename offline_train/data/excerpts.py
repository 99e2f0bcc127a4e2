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
    total, excerpts = sampling.excerpts * sampling.seconds, []
    # One container serves all excerpts, because some formats read up to each place that is sought.
    with open_file(file) as container:
        length = (container.duration or 0) / av.time_base
        for number in range(sampling.excerpts if length >= total + 1 else 0):
            start = length * (number + 0.5) / sampling.excerpts - sampling.seconds / 2
            # A file that was cut short claims more than it has, and a few formats cannot seek.
            with contextlib.suppress(AudioError, av.FFmpegError):
                container.seek(round(start * av.time_base) + (container.start_time or 0))
                blocks = read_container(container)
                excerpts.append(_mono_seconds(blocks, sample_rate, sampling.seconds))
    return list(filter(has_sound, excerpts)) or [read_seconds(file, sample_rate, total)]


def duration_of(file: Path) -> float:
    """The length in seconds that the file's header states, or 0."""
    with open_file(file) as container:
        return (container.duration or 0) / av.time_base


def has_sound(seconds: Floats) -> bool:
    return bool(seconds.var(1).max() >= 10 ** (SILENCE_DBFS / 10))


def read_seconds(file: Path, sample_rate: int, count: int) -> Floats:
    """Up to `count` whole seconds in mono from the start, as far as the file decodes."""
    return _mono_seconds(read_file(file), sample_rate, count)


def _mono_seconds(blocks: Iterator[Block], sample_rate: int, count: int) -> Floats:
    preprocess, seconds = Preprocessor(sample_rate), []
    try:
        for second in islice(SecondCutter().cut(blocks), count):
            seconds.append(preprocess(second)[0])
    except AudioError:
        if len(seconds) < MIN_SECONDS:
            raise
    if len(seconds) < MIN_SECONDS:
        raise AudioError(f"too short: training needs {MIN_SECONDS} s")
    return np.array(seconds)
