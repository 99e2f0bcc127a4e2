"""Windows to estimates that hold through a song and follow a real change."""

from collections.abc import Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Smoothing:
    """Scores are probabilities, and evidence is a lead in score summed over seconds."""

    state_margin: float = 0.2
    state_evidence: float = 0.6
    genre_margin: float = 0.15
    genre_evidence: float = 1.2
    unknown_bonus: float = 0.05  # `unknown` competes as a genre, this far above the usual bar
    memory: float = 0.5  # the share of the last second's probabilities that is kept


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
        self._smoothing = smoothing = smoothing or Smoothing()
        self._state = _Choice(smoothing.state_margin, smoothing.state_evidence)
        self._genre = _Choice(smoothing.genre_margin, smoothing.genre_evidence)
        self._unknown_score = unknown_below(len(genres)) + smoothing.unknown_bonus
        self._probabilities: list[float] = []

    def update(self, window: Window) -> Estimate:
        if window.heard_seconds <= FIRST_ESTIMATE_SECONDS:
            self._state.forget()
        state = SILENCE if window.silent else STATES[self._state.update(window.states)]
        if state != MUSIC or window.heard_seconds < FIRST_ESTIMATE_SECONDS:
            self._genre.forget()
            self._probabilities = []
        kept = self._smoothing.memory
        pairs = zip(self._probabilities or window.genres, window.genres, strict=True)
        probabilities = [kept * old + (1 - kept) * new for old, new in pairs]
        genre = NO_GENRE
        if state == MUSIC:
            self._probabilities = probabilities
            genre = self._names[self._genre.update([*probabilities, self._unknown_score])]
        return make_estimate(window, state, genre, self._genres, probabilities)
