"""Turns windows into estimates that hold through a song and follow a real change."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import sub

from streamgenre.analysis.estimate import (
    MUSIC,
    NO_GENRE,
    SILENCE,
    UNKNOWN,
    Estimate,
    make_estimate,
    most_probable,
    unknown_below,
)
from streamgenre.analysis.window import FIRST_ESTIMATE_SECONDS, Window
from streamgenre.model.file import STATES

_SETTLED_SECONDS = 12
_RAP = re.compile(r"hip.?hop|\brap\b", re.IGNORECASE)


@dataclass(frozen=True)
class Smoothing:
    """The smoother's settings. Evidence is a lead in probability, summed over seconds."""

    state_margin: float = 0.3
    state_evidence: float = 0.55
    rap_evidence: float = 0.0  # this much more is needed to end rap, which can pass for talk
    noise_share: float = 0.2  # noise is believed this slowly, or a drum break would be noise
    genre_margin: float = 0.22  # it grows to this as a song goes on
    genre_evidence: float = 0.1
    slow_margin: float = 0.03  # a smaller lead wins too, in the end
    slow_evidence: float = 6.0
    unknown_bonus: float = 0.03  # `unknown` competes as a genre, this far above the usual bar
    bonus_seconds: float = math.inf  # the bonus fades over so much of a song, as the mean firms up
    song_margin: float = 0.25  # how far a window may stray from the mean and be the same song
    song_evidence: float = 1.5
    new_song_gain: float = 0.0  # straying counts this much more when the model hears a new song
    recency: float = 3  # 1 weighs all of a song's seconds alike, and more favours the later ones
    least_share: float = 0.05  # of the newest window in a song's mean
    break_seconds: int = 0  # a song outlasts this much talk or silence


# With a model that tells where songs start, no distance alone passes `song_margin`.
WITH_SONG_STARTS = Smoothing(
    state_margin=0.39,
    state_evidence=0.21,
    rap_evidence=1.4,
    genre_evidence=0.03,
    slow_margin=0.025,
    slow_evidence=9,
    unknown_bonus=0.1,
    bonus_seconds=90,
    song_margin=1.2,
    song_evidence=4.5,
    new_song_gain=4.4,
    recency=6,
    least_share=0.03,
    break_seconds=2,
)
WITHOUT_SONG_STARTS = Smoothing()


def smoothing_for(window: Window) -> Smoothing:
    return WITHOUT_SONG_STARTS if window.new_song is None else WITH_SONG_STARTS


class _SongMean:
    """Averages the genres' probabilities since the music last changed."""

    def __init__(self) -> None:
        self._mean: list[float] = []
        self.forget()

    def forget(self) -> None:
        self.seconds, self._evidence = 0, 0.0

    def update(self, window: Window, settings: Smoothing) -> list[float]:
        if self.seconds:
            distance = sum(map(abs, map(sub, self._mean, window.genres, strict=True))) / 2
            # A new section can pass for a new song, so the model's word alone is not enough.
            distance *= 1 + settings.new_song_gain * (window.new_song or 0) ** 4
            self._evidence = max(0.0, self._evidence + distance - settings.song_margin)
            if self._evidence > settings.song_evidence:
                self.forget()
        share = max(settings.least_share, settings.recency / (self.seconds + settings.recency))
        pairs = zip(self._mean or window.genres, window.genres, strict=True)
        self._mean = [(1 - share) * old + share * new for old, new in pairs]
        self.seconds += 1
        return self._mean


class _ChangeDetector:
    """Chooses among scores by CUSUM: a rival takes over once its summed lead is large enough."""

    def __init__(self) -> None:
        self._current: int | None = None
        self._sums: list[list[float]] = []

    def forget(self) -> None:
        self._current = None

    def update(self, scores: list[float], *tests: tuple[float, float]) -> int:
        """Each test is a margin and the evidence needed beyond it. Passing any one is enough."""
        if self._current is not None:
            current = scores[self._current]
            for sums, (margin, needed) in zip(self._sums, tests, strict=True):
                bar = current + margin
                sums[:] = [max(0.0, e + x - bar) for e, x in zip(sums, scores, strict=True)]
                if max(sums) >= needed:
                    self.forget()
        if self._current is None:
            self._current = most_probable(scores)
            self._sums = [[0.0] * len(scores) for _ in tests]
        return self._current


class Smoother:
    """Turns one stream's windows into estimates. By default its settings suit the model."""

    def __init__(self, genres: Sequence[str], smoothing: Smoothing | None = None) -> None:
        self._genres, self._names = genres, (*genres, UNKNOWN)
        self._rap = set(filter(_RAP.search, genres))
        self._smoothing = smoothing
        self._noise = 0.0
        self._break_seconds = 0
        self._published = NO_GENRE
        self._state, self._genre, self._song = _ChangeDetector(), _ChangeDetector(), _SongMean()

    def update(self, window: Window) -> Estimate:
        settings = self._smoothing or smoothing_for(window)
        starting = window.heard_seconds <= FIRST_ESTIMATE_SECONDS
        state = self._state_for(window, settings, starting)
        self._break_seconds = 0 if state == MUSIC else self._break_seconds + 1
        if starting or self._break_seconds > settings.break_seconds:
            self._genre.forget()
            self._song.forget()
        if state != MUSIC:
            self._published = NO_GENRE
            return make_estimate(window, state, NO_GENRE, self._genres, window.genres)
        probabilities = self._song.update(window, settings)
        margin = settings.genre_margin * min(1, self._song.seconds / _SETTLED_SECONDS)
        bonus = settings.unknown_bonus * max(0, 1 - self._song.seconds / settings.bonus_seconds)
        chosen = self._genre.update(
            [*probabilities, unknown_below(len(self._genres)) + bonus],
            (margin, settings.genre_evidence),
            (settings.slow_margin, settings.slow_evidence),
        )
        self._published = self._names[chosen]
        return make_estimate(window, state, self._published, self._genres, probabilities)

    def _state_for(self, window: Window, settings: Smoothing, starting: bool) -> str:
        if starting:
            self._state.forget()
        music, speech, noise = window.states
        self._noise += (1 if starting else settings.noise_share) * (noise - self._noise)
        if window.silent:
            return SILENCE
        scores = [music, speech, min(noise, self._noise)]
        evidence = settings.state_evidence + settings.rap_evidence * (self._published in self._rap)
        return STATES[self._state.update(scores, (settings.state_margin, evidence))]
