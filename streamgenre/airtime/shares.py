"""Seconds of each state and genre, per source and period."""

from dataclasses import dataclass

import numpy as np

from streamgenre.airtime.ledger import COUNT_TYPE, QUARTER, QUARTERS_PER_DAY, Ledger
from streamgenre.analysis.estimate import ALL_STATES, MUSIC

GAP = "gap"  # time in which the daemon did not run


@dataclass(frozen=True)
class Shares:
    """One source. Each array has a value per period. The genres divide the state `music`."""

    source: str
    states: dict[str, np.ndarray]
    genres: dict[str, np.ndarray]

    @property
    def total(self) -> np.ndarray:
        return np.asarray(sum(self.states.values()))


def shares_of(ledger: Ledger, source: str, edges: list[int], now: int) -> Shares:
    """`edges` are on quarter hours. Time before the source's first record is no gap."""
    first = edges[0] // QUARTER
    first_day = first // QUARTERS_PER_DAY
    days = (edges[-1] - 1) // QUARTER // QUARTERS_PER_DAY - first_day + 1
    by_label: dict[tuple[str, str], np.ndarray] = {}
    for day, state, genre, blob in ledger.totals(source, edges[0], edges[-1]):
        if (state, genre) not in by_label:
            by_label[state, genre] = np.zeros((days, QUARTERS_PER_DAY), np.int64)
        by_label[state, genre][day - first_day] = np.frombuffer(blob, COUNT_TYPE)

    places = np.array(edges) // QUARTER - first_day * QUARTERS_PER_DAY
    states = {state: np.zeros(len(edges) - 1, np.int64) for state in ALL_STATES}
    genres = {}
    for (state, genre), quarters in sorted(by_label.items()):
        seconds = np.add.reduceat(quarters.ravel()[: places[-1]], places[:-1])
        states[state] += seconds
        if state == MUSIC and seconds.any():
            genres[genre] = seconds
    began, ended = ledger.extent(source)
    # A running daemon's last seconds are not written yet.
    elapsed = np.diff(np.clip(edges, began, ended if now - ended <= 10 else now))
    states[GAP] = np.maximum(0, elapsed - sum(states.values()))
    return Shares(source, states, genres)
