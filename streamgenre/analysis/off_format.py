"""Decides whether a source's music is outside its format, from the evidence of several songs."""

import math
from collections import deque
from itertools import islice

from streamgenre.analysis.estimate import MUSIC, Estimate

# One song in five gets a wrong genre, often a confident one, so no song may weigh more than this.
_MAX_LOG_ODDS = math.log(0.98 / 0.02)
_RAISE_BELOW = -1.4
_CLEAR_ABOVE = 0.5
_CLEAR_SHARE = 1 / 3  # of the span


class FormatCheck:
    """Averages the log odds of "one of the allowed genres" over the latest seconds of music.

    It reads probabilities, not the published genre, so music that is `unknown` counts too.
    """

    def __init__(self) -> None:
        self._log_odds: deque[float] = deque()
        self._total = 0.0
        self._off_format = False

    def update(self, estimate: Estimate, allowed: frozenset[str] | None, span_seconds: int) -> bool:
        """Take one second's estimate, and return whether the alarm should stand."""
        if allowed is None:
            self._restart()
        elif estimate.state == MUSIC:
            self._add(_log_odds(estimate, allowed), span_seconds)
            if not self._off_format:
                full = len(self._log_odds) == span_seconds
                self._off_format = full and self._total / span_seconds < _RAISE_BELOW
            elif self._recent_mean(math.ceil(_CLEAR_SHARE * span_seconds)) > _CLEAR_ABOVE:
                self._restart()
        return self._off_format

    def _add(self, log_odds: float, span_seconds: int) -> None:
        self._log_odds.append(log_odds)
        self._total += log_odds
        while len(self._log_odds) > span_seconds:
            self._total -= self._log_odds.popleft()

    def _recent_mean(self, seconds: int) -> float:
        return sum(islice(reversed(self._log_odds), seconds)) / seconds

    def _restart(self) -> None:
        self._log_odds.clear()
        self._total, self._off_format = 0.0, False


def _log_odds(estimate: Estimate, allowed: frozenset[str]) -> float:
    """Measured from the odds of a blind guess, or a narrow format's own songs would look wrong."""
    inside = [p for genre, p in estimate.probabilities.items() if genre in allowed]
    outside = len(estimate.probabilities) - len(inside)
    odds = max(sum(inside), 1e-9) / max(1 - sum(inside), 1e-9)
    log_odds = math.log(odds * max(outside, 1) / max(len(inside), 1))
    return max(-_MAX_LOG_ODDS, min(_MAX_LOG_ODDS, log_odds))
