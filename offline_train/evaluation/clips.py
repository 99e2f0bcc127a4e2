"""Measures on single clips: genre under each condition, calibration, and state."""

import zlib
from dataclasses import dataclass

import numpy as np

from offline_train.data.track import Track
from offline_train.evaluation.conditions import CONDITIONS, first_minute
from streamgenre.analysis.analyzer import Analyzer
from streamgenre.analysis.estimate import SILENCE
from streamgenre.analysis.summary import Summary
from streamgenre.analysis.window import Window
from streamgenre.audio.decode import Block
from streamgenre.audio.ring import SecondCutter
from streamgenre.model.runtime import Model

STATE_SECONDS = 3

_STATE_EXCERPTS = 4


@dataclass(frozen=True)
class ClipResult:
    """`probabilities` has a row for each scored window, under each condition."""

    track: Track
    right: np.ndarray
    probabilities: dict[str, np.ndarray]
    states: list[str]

    def hits(self, condition: str = "clean") -> np.ndarray:
        return np.asarray(self.right[self.probabilities[condition].argmax(1)])


def windows_of(audio: Block, model: Model) -> list[Window]:
    return list(Analyzer(model).windows(SecondCutter().cut([audio])))


def generator_for(track: Track) -> np.random.Generator:
    """The same room for the same file, whatever model listens."""
    return np.random.default_rng(
        zlib.crc32(bytes(track.file.name, errors="replace", encoding="utf-8"))
    )


def judge_clip(track: Track, model: Model, conditions: list[str]) -> ClipResult:
    audio = first_minute(track.file)
    right = np.isin(model.genres, track.genres)
    probabilities = {}
    for name in conditions if right.any() else ():
        windows = windows_of(CONDITIONS[name](audio, generator_for(track)), model)
        full = windows[min(model.card.window_seconds, len(windows)) - 1 :]
        probabilities[name] = np.array([window.genres for window in full])
    return ClipResult(track, right, probabilities, _states(audio, model))


def _states(audio: Block, model: Model) -> list[str]:
    """What `classify` says of 3 s excerpts from across the clip. Silent ones have no answer."""
    length, rate = STATE_SECONDS * audio.sample_rate, audio.sample_rate
    count = min(_STATE_EXCERPTS, audio.samples.shape[1] // length)
    states = []
    for start in np.linspace(0, audio.samples.shape[1] - length, count, dtype=int):
        summary = Summary(model.genres, model.card.window_seconds)
        for window in windows_of(Block(audio.samples[:, start : start + length], rate), model):
            summary.add(window)
        states.append(summary.state)
    return [state for state in states if state != SILENCE]
