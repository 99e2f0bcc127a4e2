"""Shows a long run's progress on standard error: a bar in a terminal, or else occasional lines."""

import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

_BAR_AFTER_SECONDS = 1.0  # a short run neither flickers nor waits for Rich to load
_REDRAW_SECONDS = 0.1
_LINE_SECONDS = 30.0


class Progress:
    """Counts finished files or steps. It draws only when it is called, so it needs no thread."""

    def __init__(self, total: int, description: str) -> None:
        self._total, self._description, self._done = total, description, 0
        self._terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (_BAR_AFTER_SECONDS if self._terminal else _LINE_SECONDS)
        self._bar: rich.progress.Progress | None = None

    def advance(self) -> None:
        self._done += 1
        if time.monotonic() < self._due or self._done == self._total:
            return
        self._due = time.monotonic() + (_REDRAW_SECONDS if self._terminal else _LINE_SECONDS)
        if not self._terminal:
            print(f"{self._description}: {self._done} of {self._total}", file=sys.stderr)
            return
        bar = self._bar = self._bar or self._new_bar()
        bar.update(bar.task_ids[0], completed=self._done)
        bar.start()
        bar.console.show_cursor()  # a kill would leave it hidden
        bar.refresh()

    def hide(self) -> None:
        """Make way for other output. The bar returns as the run advances."""
        if self._bar and self._bar.live.is_started:
            self._bar.stop()

    close = hide

    def _new_bar(self) -> rich.progress.Progress:
        from rich import console, progress

        bar = progress.Progress(
            self._description,
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task("", total=self._total, completed=self._done)
        return bar
