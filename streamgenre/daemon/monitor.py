"""Follows one source: from its feed to its estimates, alarms, airtime and recording."""

import functools
import logging
import time
from collections.abc import Callable

from streamgenre.analysis.alarms import RECORDING_FAILED, AlarmChange, Alarms
from streamgenre.analysis.analyzer import SECONDS_PER_CALL, Analyzer
from streamgenre.analysis.estimate import MUSIC, Estimate
from streamgenre.analysis.smoother import Smoother
from streamgenre.analysis.window import FIRST_ESTIMATE_SECONDS, Window
from streamgenre.audio.decode import Block
from streamgenre.config.settings import SourceSettings
from streamgenre.config.values import kind_of, redacted
from streamgenre.daemon.outputs import Outputs
from streamgenre.daemon.runtime_config import RuntimeConfig
from streamgenre.outputs.payloads import estimate_payload
from streamgenre.outputs.status import SourceStatus
from streamgenre.sources.feed import Feed

log = logging.getLogger(__name__)

UNAVAILABLE_SECONDS = 10

_REPEAT_LOG_SECONDS = 600


class Monitor:
    """Turns one source's audio into its outputs. It runs in the daemon's loop, and never blocks."""

    def __init__(
        self,
        settings: SourceSettings,
        config: RuntimeConfig,
        outputs: Outputs,
        wake: Callable[[Monitor], None],
    ) -> None:
        self._wake = functools.partial(wake, self)
        self.feed = Feed(settings.channels, self._wake)
        self.analyzer = Analyzer(config.model, keep_audio=True)
        self._outputs = outputs
        self._topics = outputs.topics.source(
            settings.name, has_titles=kind_of(settings.input) == "stream"
        )
        self._airtime = outputs.logbook.source(settings.name)
        self._smoother = Smoother(config.model.genres)
        self._alarms = Alarms(settings.alarms)
        self.status = SourceStatus(settings.name, alarms=self._alarms.active)
        self._heard_at = time.monotonic()
        self._taken: list[tuple[Block, float, int]] = []
        self._queue_dropped_samples = 0
        self._lost = self._retired = False
        self._shown: tuple[str, ...] = ()
        self._logged_at: dict[str, float] = {}
        self.configure(settings, config)

    def configure(self, settings: SourceSettings, config: RuntimeConfig) -> None:
        """Take on new rules or a new model, with no gap in the estimates."""
        self.settings = settings
        self._schedule = config.schedules[settings.name]
        self._alarms.settings = settings.alarms
        if config.model is not self.analyzer.model:
            if config.model.genres != self.analyzer.model.genres:
                self._smoother = Smoother(config.model.genres)
            self.analyzer.change_model(config.model)
        self._topics.announce(config.model.genres)

    @property
    def finished(self) -> bool:
        return self.feed.ended and not self._has_audio

    @property
    def _has_audio(self) -> bool:
        return bool(self._taken or self.feed.waiting)

    def take_seconds(self) -> list[Block]:
        """The audio to analyse next. There is no more until its windows are given to `publish`."""
        if self._taken:
            return []
        while len(self._taken) < SECONDS_PER_CALL and (taken := self.feed.take()):
            second, _, dropped = taken
            if dropped:
                self.analyzer.end_seconds += dropped
                self._queue_dropped_samples += dropped * second.sample_rate
                self._warn("the analysis is behind, so old audio is dropped")
            self._taken.append(taken)
        if self._taken:
            self._heard_at = time.monotonic()
            self.status.up, self._lost = True, False
        return [second for second, _, _ in self._taken]

    def publish(self, windows: list[Window]) -> None:
        # A second has no window if the model's output for it was not a number.
        by_end = {window.end_seconds: window for window in windows}
        taken, self._taken = self._taken, []
        self.status.bad_values += len(taken) - len(windows)
        first_end = self.analyzer.end_seconds - len(taken) + 1
        clock_offset = time.time() - time.monotonic()
        for end, (second, captured, dropped) in enumerate(taken, first_end):
            timestamp, window = captured + clock_offset, by_end.get(end)
            estimate = self._estimate(window, timestamp, captured) if window else None
            if dropped:
                self._airtime.skip(dropped)
            self._airtime.add(second, timestamp, estimate, self.status.title)
            if window and estimate:
                allowed = self._schedule.allowed(timestamp)
                self._report(self._alarms.update(window, estimate, allowed), timestamp)
        if self.feed.waiting:
            self._wake()

    def check(self) -> None:
        """Called about once a second, whether or not audio comes."""
        feed, status, now = self.feed, self.status, time.time()
        status.dropped_samples = self._queue_dropped_samples + feed.overflow_samples
        status.reopenings = feed.reopenings
        if problem := feed.problem:
            self._warn(problem)
        if not self._retired and self.finished and not (feed.live or problem):
            self._retired = True  # a file's end is no outage
            self.close("the file has ended")
            self._airtime.end()
        overdue = time.monotonic() - self._heard_at > UNAVAILABLE_SECONDS and not self._has_audio
        if not self._lost and (overdue or (problem and not status.up)):
            self._lose(problem or ("it has ended" if feed.ended else "it delivers no audio"))
        if self._lost:
            status.problem = problem or status.problem
        if not self._retired:
            self._airtime.tick(now, lost=self._lost)
            failure = self._airtime.recording_problem
            if changes := self._alarms.set(
                RECORDING_FAILED, bool(failure), failure or "the recording has no fault now"
            ):
                self._report(changes, now)

    def close(self, reason: str) -> None:
        """Stop listening. Each alarm that stands is cleared, with an event that gives `reason`."""
        self.feed.stop()
        if changes := self._alarms.clear_all(reason):
            self._report(changes, time.time(), abandoned=True)

    def withdraw(self) -> None:
        self._topics.withdraw()

    def _estimate(self, window: Window, timestamp: float, captured: float) -> Estimate | None:
        status = self.status
        status.audio_seconds += 1
        if window.levels.bad_samples:
            status.bad_values += window.levels.bad_samples
            self._warn("some samples are not finite numbers, and count as silence")
        if window.heard_seconds < FIRST_ESTIMATE_SECONDS and status.estimate is None:
            return None
        status.estimate = estimate = self._smoother.update(window)
        status.title = self.feed.title
        payload = estimate_payload(status.name, timestamp, estimate)
        self._topics.estimate(payload, captured)
        if json := self._outputs.console.json:
            json.put(payload.decode())
        return estimate

    def _lose(self, problem: str) -> None:
        self._lost = True
        status = self.status
        status.up, status.estimate, status.problem, status.title = False, None, problem, ""
        self.analyzer.restart()
        changes = [] if self._retired else self._alarms.lose_source(redacted(problem))
        self._report(changes, time.time())

    def _report(
        self, changes: list[AlarmChange], timestamp: float, *, abandoned: bool = False
    ) -> None:
        """Publish the state, genre and title if they have changed, and each change of an alarm."""
        status, notifier = self.status, self._outputs.notifier
        shown = status.state, status.genre, status.title
        if shown == self._shown and not changes:
            return
        self._topics.show(status)
        if shown[:2] != self._shown[:2]:
            genre = f", {status.genre}" if status.state == MUSIC else ""
            log.info("%s: %s%s", status.name, status.state, genre)
        self._shown = shown
        for change in changes:
            kind, active, message = change
            self._topics.event(change, timestamp)
            if not abandoned:  # the ledger itself marks those alarms as stopped
                self._airtime.alarm(kind, active, message)
            if active:
                notifier.raised(status.name, kind, message, timestamp)
                log.warning("%s: alarm %s raised: %s", status.name, kind, message)
            else:
                notifier.cleared(status.name, kind, message, timestamp, abandoned=abandoned)
                log.info("%s: alarm %s cleared: %s", status.name, kind, message)

    def _warn(self, problem: str) -> None:
        now = time.monotonic()
        self._logged_at = {
            x: t for x, t in self._logged_at.items() if now - t < _REPEAT_LOG_SECONDS
        }
        if problem not in self._logged_at:
            self._logged_at[problem] = now
            log.warning("%s: %s", self.status.name, problem)
