"""The daemon's standard output, log and live terminal lines.

A pipe's reader or a terminal can pause for any time, so all writing is done by other threads.
"""

import logging
import os
import queue
import select
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from streamgenre.analysis.estimate import MUSIC
from streamgenre.config.values import redacted
from streamgenre.outputs.status import SourceStatus

if TYPE_CHECKING:
    from rich.live import Live

_PAUSED_SECONDS = 2.0
_MAX_QUEUED_LINES = 20_000
_METER_WIDTH, _METER_RANGE_DB = 12, 60


class LineWriter:
    """Writes lines in the background, and drops new ones while the reader is paused."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self.dropped = 0
        self.reader_gone = False
        self._write = write
        self._lines: queue.Queue[str] = queue.Queue()
        self._writing_since: float | None = None
        threading.Thread(target=self._run, name="output", daemon=True).start()

    @property
    def paused(self) -> bool:
        since = self._writing_since
        return since is not None and time.monotonic() - since > _PAUSED_SECONDS

    @property
    def unwritten(self) -> int:
        return self._lines.unfinished_tasks

    def put(self, line: str) -> None:
        if self.paused or self._lines.qsize() >= _MAX_QUEUED_LINES:
            self.dropped += 1
        else:
            self._lines.put(line)

    def _run(self) -> None:
        while True:
            line = self._lines.get()
            self._writing_since = time.monotonic()
            try:
                self._write(line)
            except OSError as error:
                self.reader_gone = isinstance(error, BrokenPipeError)
                self.dropped += 1
            self._writing_since = None
            self._lines.task_done()


def write_line(descriptor: int, line: str) -> None:
    """Write past Python's buffer, whose lock a blocked thread would hold against the exit."""
    left = f"{line}\n".encode(errors="replace")
    while left:
        try:
            left = left[os.write(descriptor, left) :]
        except BlockingIOError:  # a parent process may share a non-blocking pipe with us
            select.select([], [descriptor], [])


class Console(logging.Handler):
    """The log handler. On a terminal it also keeps a live line for each source under the log."""

    def __init__(self, *, print_json: bool) -> None:
        super().__init__()
        self.sources: Sequence[SourceStatus] = ()
        self.json = LineWriter(lambda line: write_line(1, line)) if print_json else None
        self._on_terminal = sys.stderr.isatty() and not (print_json and sys.stdout.isatty())
        self._live: Live | None = None
        self._pinned = ""
        self.log = LineWriter(self._draw if self._on_terminal else lambda line: write_line(2, line))

    @property
    def terminal_has_closed(self) -> bool:
        return self._on_terminal and not sys.stderr.isatty()

    def emit(self, record: logging.LogRecord) -> None:
        self.log.put(redacted(self.format(record)))

    def pin(self, line: str) -> None:
        """Keep a line in view under the live ones."""
        self._pinned = line

    def finish(self, seconds: float) -> None:
        """Wait up to `seconds` for the log to be written and the terminal to be restored."""

        def drain() -> None:
            while self.log.unwritten:
                time.sleep(0.005)
            if self._live:
                self._live.stop()

        thread = threading.Thread(target=drain, daemon=True)
        thread.start()
        thread.join(seconds)

    def _draw(self, line: str) -> None:
        """Print a line above the live ones, which Rich redraws from a thread of its own."""
        import rich.console
        from rich.live import Live
        from rich.text import Text

        if self._live is None:
            terminal = rich.console.Console(stderr=True)
            self._live = Live(
                console=terminal,
                get_renderable=lambda: Text(
                    f"{_live_lines(self.sources, terminal.height)}\n{self._pinned}".rstrip(),
                    no_wrap=True,
                    overflow="crop",
                ),
                refresh_per_second=2,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
            terminal.show_cursor()  # a daemon that is killed could not bring it back
        self._live.console.print(Text(line), soft_wrap=True)


def _live_lines(sources: Sequence[SourceStatus], height: int) -> str:
    room = max(1, height - 3)
    width = max((len(source.name) for source in sources), default=0)
    lines = [_line_for(source, width) for source in sources[:room]]
    if len(sources) > room:
        lines.append(f"and {len(sources) - room} more")
    return "\n".join(lines)


def _line_for(source: SourceStatus, name_width: int) -> str:
    name = source.name.ljust(name_width)
    alarms = [f"ALARM {kind}" for kind, active in source.alarms.items() if active]
    if (estimate := source.estimate) is None:
        waiting = "listening" if source.up else source.problem or "waiting for audio"
        return "  ".join([name, *alarms, redacted(waiting)])
    filled = round(_METER_WIDTH * min(1, max(0, 1 + estimate.level_dbfs / _METER_RANGE_DB)))
    parts = [name, f"[{'#' * filled:{_METER_WIDTH}}] {estimate.level_dbfs:4.0f} dB", *alarms]
    if estimate.state == MUSIC:
        top = sorted(estimate.probabilities.items(), key=lambda pair: -pair[1])[:3]
        parts += [f"music: {estimate.genre:10}", ", ".join(f"{x} {p:.0%}" for x, p in top)]
    else:
        parts.append(estimate.state)
    return "  ".join([*parts, source.title]).rstrip()
