"""Seconds of each state and genre, for one source in each period of a report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamgenre.airtime.history import GAP, History
from streamgenre.airtime.spans import Span, within
from streamgenre.analysis.estimate import ALL_STATES, MUSIC
from streamgenre.html.charts import Column

STATES = (*ALL_STATES, GAP)


@dataclass(frozen=True)
class Shares:
    """Seconds of each state and genre, with a value for each period. Genres divide `music`."""

    periods: Sequence[Span]
    states: dict[str, np.ndarray]
    genres: dict[str, np.ndarray]

    @property
    def total(self) -> np.ndarray:
        return np.asarray(sum(self.states.values()))

    @property
    def by_label(self) -> dict[str, np.ndarray]:
        """The genres and the other states, which together make the whole."""
        found = dict(self.genres)
        for state in self.states.keys() - {MUSIC}:
            found[state] = self.states[state] + found.get(state, 0)
        return found

    def label_totals(self) -> dict[str, int]:
        return {label: int(own.sum()) for label, own in self.by_label.items() if own.any()}

    def summed(self) -> Shares:
        """All the periods as one."""
        states, genres = (
            {name: own.sum(keepdims=True) for name, own in x.items()}
            for x in (self.states, self.genres)
        )
        return Shares([(self.periods[0][0], self.periods[-1][1])], states, genres)

    def percents(self, genres: Sequence[str]) -> np.ndarray:
        """A row for each period, with a column for each state and then for each of `genres`."""
        total = self.total
        columns = [*self.states.values(), *(self.genres.get(x, 0 * total) for x in genres)]
        return np.asarray(100 * np.column_stack(columns) / np.maximum(total, 1)[:, None]).round(1)

    def columns(self) -> list[Column]:
        labelled = {label: own.tolist() for label, own in self.by_label.items()}
        return [
            Column(*span, {label: own[index] for label, own in labelled.items() if own[index]})
            for index, span in enumerate(self.periods)
        ]


def shares_of(history: History, periods: Sequence[Span], counted: Sequence[Span]) -> Shares:
    """Add up the parts of each period that lie in the `counted` spans."""
    states = {state: np.zeros(len(periods), np.int64) for state in STATES}
    genres = {}
    if parts := list(within(periods, counted)):
        owners = np.array(periods)[:, 1].searchsorted(np.array(parts)[:, 0], "right")
        for (state, genre), seconds in sorted(history.seconds(parts).items()):
            summed = np.bincount(owners, seconds, len(periods)).astype(np.int64)
            states[state] += summed
            if state == MUSIC and summed.any():
                genres[genre] = summed
    return Shares(periods, states, genres)
