"""Windows to estimates that hold through a song and follow a real change."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import ge, sub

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
_SETTLED_SECONDS = 12


@dataclass(frozen=True)
class Smoothing:
    """Scores are probabilities, and evidence is a lead in score summed over seconds."""

    state_margin: float = 0.3
    state_evidence: float = 0.55
    noise_share: float = 0.2  # noise is believed this slowly, or a drum break would be noise
    genre_margin: float = 0.22  # it grows to this as a song goes on
    genre_evidence: float = 0.1
    slow_margin: float = 0.03  # a smaller lead wins too, in the end
    slow_evidence: float = 6.0
    unknown_bonus: float = 0.03  # `unknown` competes as a genre, this far above the usual bar
    song_margin: float = 0.25  # how far a window may stray from the mean and be the same song
    song_evidence: float = 1.5


class _SongMean:
    """Probabilities averaged since the music last changed, with later seconds weighing more."""

    def __init__(self, margin: float, evidence: float) -> None:
        self._margin, self._needed = margin, evidence
        self._mean: list[float] = []
        self.forget()

    def forget(self) -> None:
        self.seconds, self._evidence = 0, 0.0

    def update(self, probabilities: list[float]) -> list[float]:
        if self.seconds:
            distance = sum(map(abs, map(sub, self._mean, probabilities))) / 2
            self._evidence = max(0.0, self._evidence + distance - self._margin)
            if self._evidence > self._needed:
                self.forget()
        share = max(_LEAST_SHARE, _RECENCY / (self.seconds + _RECENCY))
        pairs = zip(self._mean or probabilities, probabilities, strict=True)
        self._mean = [(1 - share) * old + share * new for old, new in pairs]
        self.seconds += 1
        return self._mean


class _Choice:
    """A CUSUM change detector: a rival takes over once its summed lead is large enough."""

    def __init__(self, *evidence: float) -> None:
        """Each amount of evidence belongs to one margin. Any of them is enough."""
        self._needed = evidence
        self._current: int | None = None
        self._evidence: list[list[float]] = []

    def forget(self) -> None:
        self._current = None

    def update(self, scores: list[float], *margins: float) -> int:
        if self._current is not None:
            for sums, margin in zip(self._evidence, margins, strict=True):
                bar = scores[self._current] + margin
                sums[:] = [max(0.0, e + x - bar) for e, x in zip(sums, scores, strict=True)]
        if self._current is None or any(map(ge, map(max, self._evidence), self._needed)):
            self._current = likeliest(scores)
            self._evidence = [[0.0] * len(scores) for _ in margins]
        return self._current


class Smoother:
    def __init__(self, genres: Sequence[str], smoothing: Smoothing | None = None) -> None:
        self._genres, self._names = genres, (*genres, UNKNOWN)
        self._smoothing = smoothing = smoothing or Smoothing()
        self._noise = 0.0
        self._state = _Choice(smoothing.state_evidence)
        self._genre = _Choice(smoothing.genre_evidence, smoothing.slow_evidence)
        self._unknown_score = unknown_below(len(genres)) + smoothing.unknown_bonus
        self._song = _SongMean(smoothing.song_margin, smoothing.song_evidence)

    def update(self, window: Window) -> Estimate:
        starting = window.heard_seconds <= FIRST_ESTIMATE_SECONDS
        state = self._state_for(window, starting)
        if starting or state != MUSIC:
            self._genre.forget()
            self._song.forget()
        if state != MUSIC:
            return make_estimate(window, state, NO_GENRE, self._genres, window.genres)
        probabilities = self._song.update(window.genres)
        margin = self._smoothing.genre_margin * min(1, self._song.seconds / _SETTLED_SECONDS)
        scores = [*probabilities, self._unknown_score]
        genre = self._names[self._genre.update(scores, margin, self._smoothing.slow_margin)]
        return make_estimate(window, state, genre, self._genres, probabilities)

    def _state_for(self, window: Window, starting: bool) -> str:
        if starting:
            self._state.forget()
        music, speech, noise = window.states
        self._noise += (1 if starting else self._smoothing.noise_share) * (noise - self._noise)
        if window.silent:
            return SILENCE
        scores = [music, speech, min(noise, self._noise)]
        return STATES[self._state.update(scores, self._smoothing.state_margin)]
