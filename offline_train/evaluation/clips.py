"""Measures on single clips: the genre under each condition, the state, and whole songs."""

import zlib
from dataclasses import dataclass

import numpy as np

from offline_train.data.track import Track
from offline_train.evaluation.conditions import CONDITIONS, SCORED_SECONDS, read_mono
from offline_train.evaluation.metrics import is_correct, targets_of
from streamgenre.analysis.analyzer import Analyzer
from streamgenre.analysis.estimate import SILENCE, unsmoothed
from streamgenre.analysis.summary import Summary
from streamgenre.analysis.window import FIRST_ESTIMATE_SECONDS, Window
from streamgenre.audio.decode import Block
from streamgenre.audio.preprocessing import SecondCutter
from streamgenre.model.runtime import Model

STATE_SECONDS = 3
SONG_SECONDS = 90  # a longer track counts as a whole song

_MAX_SECONDS = 600
_STATE_EXCERPTS = 4


@dataclass(frozen=True)
class ClipResult:
    """What a model made of one track.

    `probabilities` has a row for each scored window, under each condition. `song` has all the
    windows of a whole song, and is empty for other tracks.
    """

    track: Track
    targets: np.ndarray
    probabilities: dict[str, np.ndarray]
    excerpt_states: list[str]
    window_states: list[str]
    song: list[Window]

    def hits(self, condition: str = "clean") -> np.ndarray:
        return is_correct(self.probabilities[condition], self.targets)


def windows_of(audio: Block, model: Model) -> list[Window]:
    return list(Analyzer(model).windows(SecondCutter().cut([audio])))


def generator_for(track: Track) -> np.random.Generator:
    """A generator that gives a file the same room, whichever model listens."""
    return np.random.default_rng(zlib.crc32(track.file.name.encode(errors="replace")))


def score_clip(track: Track, model: Model, conditions: list[str]) -> ClipResult:
    whole = read_mono(track.file, _MAX_SECONDS)
    audio = whole._replace(samples=whole.samples[:, : SCORED_SECONDS * whole.sample_rate])
    (targets,) = targets_of([track], model.genres)
    song, probabilities = windows_of(whole, model), {}
    clean = song[:SCORED_SECONDS]
    for name in conditions if targets.any() else ():
        windows = clean
        if name != "clean":
            windows = windows_of(CONDITIONS[name](audio, generator_for(track)), model)
        full = windows[min(model.metadata.window_seconds, len(windows)) - 1 :]
        probabilities[name] = np.array([window.genres for window in full])
    states = [unsmoothed(x, model.genres).state for x in clean[FIRST_ESTIMATE_SECONDS - 1 :]]
    return ClipResult(
        track,
        targets,
        probabilities,
        _without_silence(_excerpt_states(audio, model)),
        _without_silence(states),
        song if targets.any() and len(song) > SONG_SECONDS else [],
    )


def _excerpt_states(audio: Block, model: Model) -> list[str]:
    """What `classify` says of 3 s excerpts from across the clip."""
    length, rate = STATE_SECONDS * audio.sample_rate, audio.sample_rate
    count = min(_STATE_EXCERPTS, audio.samples.shape[1] // length)
    states = []
    for start in np.linspace(0, audio.samples.shape[1] - length, count, dtype=int):
        summary = Summary(model.genres, model.metadata.window_seconds)
        for window in windows_of(Block(audio.samples[:, start : start + length], rate), model):
            summary.add(window)
        states.append(summary.state)
    return states


def _without_silence(states: list[str]) -> list[str]:
    return [state for state in states if state != SILENCE]
