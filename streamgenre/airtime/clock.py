"""Where a source's seconds go in the ledger."""

import math


class AirtimeClock:
    """Lays seconds end to end, and jumps only when that strays too far from the host's clock.

    A card's clock drifts, and a stream comes in bursts, so neither arrival times nor counting
    alone would do.
    """

    def __init__(self, *, max_behind: float, max_ahead: float = math.inf) -> None:
        self._max_behind, self._max_ahead = max_behind, max_ahead
        self._end: int | None = None

    def advance(self, seconds: int, now: float) -> tuple[int, int]:
        """The span of `seconds` of audio whose end came at `now`."""
        end = None if self._end is None else self._end + seconds
        if end is None or not -self._max_behind <= end - now <= self._max_ahead:
            end = round(now)
        self._end = end
        return end - seconds, end

    def idle_until(self, now: float) -> tuple[int, int] | None:
        """The span since the last one, if time has passed. A jump of the clock leaves a gap."""
        start, end = self._end, round(now)
        if start is not None and 0 <= start - end <= self._max_ahead:
            return None
        self._end = end
        return (start, end) if start is not None and 0 < end - start < 60 else None
