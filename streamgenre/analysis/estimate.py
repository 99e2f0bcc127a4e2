"""The answer for one second, as users get it."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamgenre.analysis.window import Window
from streamgenre.model.file import STATES

MUSIC, SILENCE, UNAVAILABLE = "music", "silence", "unavailable"
ALL_STATES = (*STATES, SILENCE, UNAVAILABLE)
UNKNOWN, NO_GENRE = "unknown", "none"

_UNKNOWN_BELOW = 0.4


@dataclass(frozen=True, slots=True)
class Estimate:
    """One second's answer. `confidence` is the probability of `genre`, or else the highest one."""

    end_seconds: float
    state: str
    genre: str
    confidence: float
    probabilities: dict[str, float]
    level_dbfs: float


def most_probable(probabilities: Sequence[float]) -> int:
    return probabilities.index(max(probabilities))


def unknown_below(genre_count: int) -> float:
    """With very few genres, even a coin's toss would pass the usual bar."""
    return max(_UNKNOWN_BELOW, 1.2 / genre_count)


def genre_for(state: str, genres: Sequence[str], probabilities: Sequence[float]) -> str:
    if state != MUSIC:
        return NO_GENRE
    sure = max(probabilities) >= unknown_below(len(genres))
    return genres[most_probable(probabilities)] if sure else UNKNOWN


def make_estimate(
    window: Window, state: str, genre: str, genres: Sequence[str], probabilities: Sequence[float]
) -> Estimate:
    named = dict(zip(genres, probabilities, strict=True))
    confidence = named.get(genre, max(probabilities))
    return Estimate(float(window.end_seconds), state, genre, confidence, named, window.levels.dbfs)


def unsmoothed(window: Window, genres: Sequence[str]) -> Estimate:
    state = SILENCE if window.silent else STATES[most_probable(window.states)]
    genre = genre_for(state, genres, window.genres)
    return make_estimate(window, state, genre, genres, window.genres)
