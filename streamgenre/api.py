"""The Python interface: classify a file, or push samples as they come."""

import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from streamgenre.analysis.analyzer import Analyzer
from streamgenre.analysis.estimate import Estimate, genre_for, unsmoothed
from streamgenre.analysis.segments import Segment, extend
from streamgenre.analysis.smoother import Smoother
from streamgenre.analysis.summary import Summary
from streamgenre.analysis.window import FIRST_ESTIMATE_SECONDS, Window
from streamgenre.audio.decode import MAX_CHANNELS, Block, check_format, read_file, to_float
from streamgenre.audio.preprocessing import SecondCutter
from streamgenre.errors import AudioError
from streamgenre.model.runtime import Model


@dataclass(frozen=True, slots=True)
class FileResult:
    """A file's state and genre. `short` marks less than one window, whose genre is less sure."""

    file: str
    state: str
    genre: str
    confidence: float
    probabilities: dict[str, float]
    duration_seconds: float
    short: bool
    segments: list[Segment]


def classify_file(
    path: str | os.PathLike[str], *, model: Model | None = None, timeline: bool = False
) -> FileResult:
    """Classify a file. With `timeline`, `segments` holds what the daemon would have recorded."""
    return classify_blocks(
        read_file(path), os.fspath(path), model or _default_model(), timeline=timeline
    )


def classify_blocks(
    blocks: Iterable[Block], name: str, model: Model, *, timeline: bool
) -> FileResult:
    analysis = _FileAnalysis(blocks, model)
    genres, window_seconds = model.genres, model.metadata.window_seconds
    summary, smoother = Summary(genres, window_seconds), Smoother(genres)
    segments: list[Segment] = []
    for window, is_estimate in analysis.windows():
        summary.add(window)
        if timeline and is_estimate:
            estimate = smoother.update(window)
            start = segments[-1].end if segments else 0
            extend(segments, Segment(start, window.end_seconds, estimate.state, estimate.genre))
    probabilities = summary.probabilities
    return FileResult(
        file=name,
        state=summary.state,
        genre=genre_for(summary.state, genres, probabilities),
        confidence=max(probabilities),
        probabilities=dict(zip(genres, probabilities, strict=True)),
        duration_seconds=analysis.duration_seconds,
        short=analysis.duration_seconds < window_seconds,
        segments=segments,
    )


def classify_windows(
    path: str | os.PathLike[str], *, model: Model | None = None
) -> Iterator[Estimate]:
    """Yield an unsmoothed estimate for each second from the third, as the file is read."""
    analysis = _FileAnalysis(read_file(path), model or _default_model())
    for window, is_estimate in analysis.windows():
        if is_estimate:
            yield unsmoothed(window, analysis.model.genres)


class Listener:
    """Follows one stream as the daemon does. The sizes of the blocks make no difference."""

    def __init__(self, sample_rate: int, *, model: Model | None = None) -> None:
        check_format(sample_rate, 1)
        self._sample_rate = int(sample_rate)
        self._cutter = SecondCutter()
        self._analyzer = Analyzer(model or _default_model())
        self._smoother = Smoother(self._analyzer.model.genres)

    def push(self, samples: np.ndarray) -> list[Estimate]:
        """Add (frames,) or (frames, channels) samples: floats within ±1, or integer PCM."""
        samples = np.asarray(samples)
        if samples.ndim not in (1, 2) or samples.shape[1:] > (MAX_CHANNELS,):
            raise AudioError(
                f"samples must be (frames,) or (frames, channels), not {samples.shape}"
            )
        if samples.dtype.kind != "f" and samples.dtype not in (np.uint8, np.int16, np.int32):
            raise AudioError(f"samples must be floats, uint8, int16 or int32, not {samples.dtype}")
        channels = np.atleast_2d(samples.T)
        rate = self._sample_rate
        check_format(rate, len(channels))
        starts = range(0, len(samples), rate)
        blocks = (Block(to_float(channels[:, start : start + rate]), rate) for start in starts)
        windows = self._analyzer.windows(self._cutter.cut(blocks))
        return [
            self._smoother.update(x) for x in windows if x.heard_seconds >= FIRST_ESTIMATE_SECONDS
        ]


class _FileAnalysis:
    """Analyses one file, and measures its duration on the way."""

    def __init__(self, blocks: Iterable[Block], model: Model) -> None:
        self._source, self.model = blocks, model
        self.duration_seconds = 0.0

    def windows(self) -> Iterator[tuple[Window, bool]]:
        """Yield each window, and whether it counts as an estimate, as a short file's last does."""
        early: list[Window] = []
        due = False
        for window in Analyzer(self.model).windows(SecondCutter().cut(self._blocks())):
            if window.heard_seconds < FIRST_ESTIMATE_SECONDS:
                early.append(window)
                continue
            if not due:
                yield from ((first, False) for first in early)
                due = True
            yield window, True
        if not due:
            if not early:
                raise AudioError(f"too short: {self.duration_seconds:.2f} s, and 1 s is needed")
            yield from ((first, first is early[-1]) for first in early)

    def _blocks(self) -> Iterator[Block]:
        for block in self._source:
            self.duration_seconds += block.samples.shape[1] / block.sample_rate
            yield block


@functools.cache
def _default_model() -> Model:
    return Model()
