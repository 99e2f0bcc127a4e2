"""A live line for each source, under the log."""

import logging
import os
import sys
import time

from streamgenre.analysis.estimate import MUSIC
from streamgenre.outputs.status import SourceStatus

_METER_WIDTH, _METER_RANGE_DB = 12, 60
_REDRAW_SECONDS_PER_SOURCE = 0.01


class LiveLines(logging.Handler):
    """It is the log handler too, so that a message can go above the lines."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[str] = []
        self._drawn_at = 0.0

    def show(self, sources: list[SourceStatus]) -> None:
        if time.monotonic() - self._drawn_at < _REDRAW_SECONDS_PER_SOURCE * len(sources):
            return
        self._drawn_at = time.monotonic()
        room = max(1, (os.get_terminal_size(sys.stderr.fileno()).lines or 24) - 2)
        width = max((len(source.name) for source in sources), default=0)
        lines = [line_for(source, width) for source in sources[:room]]
        if len(sources) > room:
            lines.append(f"and {len(sources) - room} more")
        self._draw("", lines)

    def emit(self, record: logging.LogRecord) -> None:
        self._draw(self.format(record) + "\n", None)

    def _draw(self, message: str, lines: list[str] | None) -> None:
        self.acquire()
        try:
            erase = f"\x1b[{len(self._lines)}F\x1b[J" if self._lines else ""
            self._lines = self._lines if lines is None else lines
            # With wrapping off, the terminal cuts long lines and their count stays right.
            live = "".join(f"\x1b[?7l{line}\x1b[?7h\n" for line in self._lines)
            sys.stderr.write(erase + message + live)
            sys.stderr.flush()
        finally:
            self.release()


def line_for(source: SourceStatus, name_width: int) -> str:
    name = source.name.ljust(name_width)
    if (estimate := source.estimate) is None:
        return f"{name}  {'listening' if source.up else source.problem or 'waiting for audio'}"
    filled = round(_METER_WIDTH * min(1, max(0, 1 + estimate.level_dbfs / _METER_RANGE_DB)))
    parts = [name, f"[{'#' * filled:{_METER_WIDTH}}] {estimate.level_dbfs:4.0f} dB"]
    if estimate.state == MUSIC:
        top = sorted(estimate.probabilities.items(), key=lambda pair: -pair[1])[:3]
        parts += [f"music: {estimate.genre:10}", ", ".join(f"{x} {p:.0%}" for x, p in top)]
    else:
        parts.append(estimate.state)
    parts += [f"ALARM {kind}" for kind, active in source.alarms.items() if active]
    return "  ".join([*parts, source.title]).rstrip()
