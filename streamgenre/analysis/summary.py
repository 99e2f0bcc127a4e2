"""One answer for a whole recording, in constant memory."""

from collections.abc import Sequence
from operator import add

from streamgenre.analysis.estimate import MUSIC, SILENCE, most_probable
from streamgenre.analysis.window import Window
from streamgenre.model.file import STATES


class Summary:
    """The commonest state other than silence, and the mean probabilities of the music."""

    def __init__(self, genres: Sequence[str], window_seconds: int) -> None:
        self._window_seconds = window_seconds
        self._votes = [0.0] * len(STATES)
        self._sums = {state: [0.0] * len(genres) for state in (*STATES, SILENCE)}

    def add(self, window: Window) -> None:
        state = SILENCE
        if not window.silent:
            state = STATES[most_probable(window.states)]
            self._votes = list(map(add, self._votes, window.states, strict=True))
        # The first windows hold less audio than later ones, so their genres count for less.
        weight = min(window.heard_seconds, self._window_seconds) ** 2
        self._sums[state] = list(
            map(add, self._sums[state], [weight * p for p in window.genres], strict=True)
        )

    @property
    def state(self) -> str:
        return STATES[most_probable(self._votes)] if any(self._votes) else SILENCE

    @property
    def probabilities(self) -> list[float]:
        sums = self._sums[MUSIC]
        if not any(sums):
            sums = list(map(sum, zip(*self._sums.values(), strict=True)))
        return [value / sum(sums) for value in sums]
