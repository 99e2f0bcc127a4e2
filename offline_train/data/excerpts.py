"""Decodes excerpts from across a track, so that a long song costs no more than a short one."""

import contextlib
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from streamgenre.arrays import Floats
from streamgenre.audio.conditioner import Conditioner
from streamgenre.audio.decode import open_file, read_container
from streamgenre.audio.ring import SecondCutter
from streamgenre.errors import AudioError


class Sampling(NamedTuple):
    """How many excerpts to take, and how long. A track that they would cover is taken whole."""

    excerpts: int
    seconds: int


WIDE = Sampling(4, 30)


def read_excerpts(file: Path, sample_rate: int, sampling: Sampling) -> list[Floats]:
    """Evenly spaced excerpts as the daemon's model would get them, each as (seconds, samples)."""
    total, length = sampling.excerpts * sampling.seconds, duration_of(file)
    excerpts = []
    if length >= total + 1:
        for number in range(sampling.excerpts):
            start = length * (number + 0.5) / sampling.excerpts - sampling.seconds / 2
            # A file that was cut short claims more than it has, and a few formats cannot seek.
            with contextlib.suppress(AudioError, av.FFmpegError):
                excerpts.append(read_seconds(file, sample_rate, sampling.seconds, start))
    return [x for x in excerpts if len(x) > 1] or [read_seconds(file, sample_rate, total)]


def duration_of(file: Path) -> float:
    """The length in seconds that the file's header states, or 0."""
    with open_file(file) as container:
        return (container.duration or 0) / av.time_base


def read_seconds(file: Path, sample_rate: int, count: int, start: float = 0) -> Floats:
    """Up to `count` whole seconds in mono, from about `start`."""
    preprocess = Conditioner(sample_rate)
    with open_file(file) as container:
        if start:
            container.seek(round(start * av.time_base) + (container.start_time or 0))
        seconds = islice(SecondCutter().cut(read_container(container)), count)
        return np.array([preprocess(x)[0] for x in seconds], np.float32).reshape(-1, sample_rate)
