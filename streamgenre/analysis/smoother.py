"""Windows to estimates that hold through a song and follow a real change."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import sub

from streamgenre.analysis.estimate import (
    MUSIC,
    NO_GENRE,
    SILENCE,
    UNKNOWN,
    Estimate,
    likeliest,
    make_estimate,
    unknown_below,
)
from streamgenre.analysis.window import FIRST_ESTIMATE_SECONDS, Window
from streamgenre.model.runtime import STATES

_RECENCY = 3
_LEAST_SHARE = 0.05


@dataclass(frozen=True)
class Smoothing:
    """Scores are probabilities, and evidence is a lead in score summed over seconds."""

    state_margin: float = 0.2
    state_evidence: float = 0.6
    genre_margin: float = 0.1
    genre_evidence: float = 0.1
    unknown_bonus: float = 0.0  # `unknown` competes as a genre, this far above the usual bar
    song_margin: float = 0.3  # how far a window may stray from the mean and be the same song
    song_evidence: float = 0.6


class _SongMean:
    """Probabilities averaged since the music last changed, with later seconds weighing more."""

    def __init__(self, margin: float, evidence: float) -> None:
        self._margin, self._needed = margin, evidence
        self._mean: list[float] = []
        self.forget()

    def forget(self) -> None:
        self._seconds, self._evidence = 0, 0.0

    def update(self, probabilities: list[float]) -> list[float]:
        if self._seconds:
            distance = sum(map(abs, map(sub, self._mean, probabilities))) / 2
            self._evidence = max(0.0, self._evidence + distance - self._margin)
            if self._evidence > self._needed:
                self.forget()
        share = max(_LEAST_SHARE, _RECENCY / (self._seconds + _RECENCY))
        pairs = zip(self._mean or probabilities, probabilities, strict=True)
        self._mean = [(1 - share) * old + share * new for old, new in pairs]
        self._seconds += 1
        return self._mean


class _Choice:
    """A CUSUM change detector: a rival takes over once its summed lead is large enough."""

    def __init__(self, margin: float, evidence: float) -> None:
        self._margin, self._needed = margin, evidence
        self._current: int | None = None
        self._evidence: list[float] = []

    def forget(self) -> None:
        self._current = None

    def update(self, scores: list[float]) -> int:
        if self._current is not None:
            bar = scores[self._current] + self._margin
            self._evidence = [
                max(0.0, e + x - bar) for e, x in zip(self._evidence, scores, strict=True)
            ]
        if self._current is None or max(self._evidence) >= self._needed:
            self._current = likeliest(scores)
            self._evidence = [0.0] * len(scores)
        return self._current


class Smoother:
    def __init__(self, genres: Sequence[str], smoothing: Smoothing | None = None) -> None:
        self._genres, self._names = genres, (*genres, UNKNOWN)
        smoothing = smoothing or Smoothing()
        self._state = _Choice(smoothing.state_margin, smoothing.state_evidence)
        self._genre = _Choice(smoothing.genre_margin, smoothing.genre_evidence)
        self._unknown_score = unknown_below(len(genres)) + smoothing.unknown_bonus
        self._song = _SongMean(smoothing.song_margin, smoothing.song_evidence)

    def update(self, window: Window) -> Estimate:
        starting = window.heard_seconds <= FIRST_ESTIMATE_SECONDS
        if starting:
            self._state.forget()
        state = SILENCE if window.silent else STATES[self._state.update(window.states)]
        if starting or state != MUSIC:
            self._genre.forget()
            self._song.forget()
        if state != MUSIC:
            return make_estimate(window, state, NO_GENRE, self._genres, window.genres)
        probabilities = self._song.update(window.genres)
        genre = self._names[self._genre.update([*probabilities, self._unknown_score])]
        return make_estimate(window, state, genre, self._genres, probabilities)
