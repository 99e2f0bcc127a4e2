"""One source in the daemon: from its feed to its estimates, alarms and airtime."""

import logging
import math
import sys
import time
from collections.abc import Callable

from streamgenre.airtime.clock import AirtimeClock
from streamgenre.airtime.recorder import Recorder
from streamgenre.analysis.alarms import AlarmChange, Alarms
from streamgenre.analysis.analyzer import SECONDS_PER_CALL, Analyzer
from streamgenre.analysis.estimate import MUSIC, NO_GENRE, UNAVAILABLE
from streamgenre.analysis.segments import Segment
from streamgenre.analysis.smoother import Smoother
from streamgenre.analysis.window import FIRST_ESTIMATE_SECONDS, Window
from streamgenre.audio.decode import Block
from streamgenre.config.settings import SourceSettings
from streamgenre.config.values import kind_of
from streamgenre.daemon.plan import Plan
from streamgenre.outputs.payloads import estimate_payload
from streamgenre.outputs.status import SourceStatus
from streamgenre.outputs.topics import SourceTopics
from streamgenre.sources.feed import Feed
from streamgenre.sources.stream import MAX_BURST_SECONDS

log = logging.getLogger(__name__)

UNAVAILABLE_SECONDS = 10

_REPEAT_LOG_SECONDS = 600
_CLOCK_LIMITS = {  # how far behind and ahead of the host's clock a kind of source may run
    "card": (2, 2),
    "stream": (UNAVAILABLE_SECONDS, MAX_BURST_SECONDS + 5),
    "file": (UNAVAILABLE_SECONDS, math.inf),
    "stdin": (UNAVAILABLE_SECONDS, math.inf),
}


class Monitor:
    def __init__(
        self,
        settings: SourceSettings,
        plan: Plan,
        topics: SourceTopics,
        recorder: Recorder,
        wake: Callable[["Monitor"], None],
        *,
        print_json: bool,
    ) -> None:
        self.settings = settings
        self.feed = Feed(settings.channels, lambda: wake(self))
        self.analyzer = Analyzer(plan.model)
        self.topics = topics
        self._recorder, self._print_json = recorder, print_json
        self._smoother = Smoother(plan.model.genres)
        self._alarms = Alarms(plan.settings.alarms)
        self.status = SourceStatus(settings.name, alarms=self._alarms.active)
        behind, ahead = _CLOCK_LIMITS[kind_of(settings.input)]
        self._clock = AirtimeClock(max_behind=behind, max_ahead=ahead)
        self._heard_at = time.monotonic()
        self._capture_times: dict[int, float] = {}
        self._unrecorded_seconds = 0
        self._ring_dropped_samples = 0
        self._lost = False
        self._shown: tuple[str, ...] = ()
        self._logged_at: dict[str, float] = {}
        self.follow(plan)

    def follow(self, plan: Plan) -> None:
        """Take on new rules or a new model, with no gap in the estimates."""
        self._schedule = plan.schedules[self.settings.name]
        self._alarms.settings = next(
            x.alarms for x in plan.settings.sources if x.name == self.settings.name
        )
        if plan.model is not self.analyzer.model:
            if plan.model.genres != self.analyzer.model.genres:
                self._smoother = Smoother(plan.model.genres)
            self.analyzer.change_model(plan.model)
        self.topics.announce(plan.model.genres)

    @property
    def finished(self) -> bool:
        return self.feed.ended and not self.feed.waiting

    def take_seconds(self) -> list[Block]:
        seconds: list[Block] = []
        times = []
        while len(seconds) < SECONDS_PER_CALL and (taken := self.feed.take()):
            second, captured, dropped = taken
            if dropped:
                self.analyzer.end_seconds += dropped
                self._ring_dropped_samples += dropped * second.sample_rate
                self._warn("the analysis is behind, so old audio is dropped")
            seconds.append(second)
            times.append(captured)
        self._capture_times = dict(enumerate(times, self.analyzer.end_seconds + 1))
        if seconds:
            self._heard_at = time.monotonic()
            self.status.up, self._lost = True, False
        return seconds

    def publish(self, window: Window) -> None:
        status = self.status
        status.audio_seconds += 1
        self._unrecorded_seconds += 1
        if window.levels.bad_samples:
            status.bad_values += window.levels.bad_samples
            self._warn("some samples are not finite numbers, and count as silence")
        if window.heard_seconds < FIRST_ESTIMATE_SECONDS and status.estimate is None:
            return
        captured = self._capture_times[window.end_seconds]
        timestamp = time.time() - (time.monotonic() - captured)
        status.estimate = estimate = self._smoother.update(window)
        payload = estimate_payload(status.name, timestamp, estimate)
        self.topics.estimate(payload, captured)
        if self._print_json:
            sys.stdout.buffer.write(payload + b"\n")
            sys.stdout.buffer.flush()

        status.title = self.feed.title
        span = self._clock.advance(self._unrecorded_seconds, timestamp)
        self._recorder.add(
            status.name, Segment(*span, estimate.state, estimate.genre, status.title)
        )
        self._unrecorded_seconds = 0
        changes = self._alarms.update(window.levels, estimate, self._schedule.allowed(timestamp))
        self._show(changes, timestamp)

    def check(self) -> None:
        """Called about once a second, whether or not audio comes."""
        feed, status = self.feed, self.status
        status.dropped_samples = self._ring_dropped_samples + feed.overflow_samples
        status.reopenings = feed.reopenings
        status.bad_values += self.analyzer.bad_windows
        self.analyzer.bad_windows = 0
        if problem := feed.problem:
            self._warn(problem)
        overdue = time.monotonic() - self._heard_at > UNAVAILABLE_SECONDS and not feed.waiting
        if not self._lost and (overdue or (problem and not status.up)):
            self._lose(problem or ("it has ended" if feed.ended else "it delivers no audio"))
        if self._lost:
            status.problem = problem or status.problem
            if not feed.ended and (span := self._clock.idle_until(time.time())):
                self._recorder.add(status.name, Segment(*span, UNAVAILABLE, NO_GENRE))

    def _lose(self, problem: str) -> None:
        self._lost, self._unrecorded_seconds = True, 0
        status = self.status
        status.up, status.estimate, status.problem, status.title = False, None, problem, ""
        self.analyzer.restart()
        self._show([] if self.feed.ended else self._alarms.lose_source(problem), time.time())

    def _show(self, changes: list[AlarmChange], timestamp: float) -> None:
        status = self.status
        shown = status.state, status.genre, status.title
        if shown == self._shown and not changes:
            return
        self.topics.show(status)
        if shown[:2] != self._shown[:2]:
            genre = f", {status.genre}" if status.state == MUSIC else ""
            log.info("%s: %s%s", status.name, status.state, genre)
        self._shown = shown
        for change in changes:
            self.topics.event(change, timestamp)
            level, word = (
                (logging.WARNING, "raised") if change.active else (logging.INFO, "cleared")
            )
            log.log(level, "%s: alarm %s %s: %s", status.name, change.kind, word, change.message)

    def _warn(self, problem: str) -> None:
        now = time.monotonic()
        self._logged_at = {
            x: t for x, t in self._logged_at.items() if now - t < _REPEAT_LOG_SECONDS
        }
        if problem not in self._logged_at:
            self._logged_at[problem] = now
            log.warning("%s: %s", self.status.name, problem)
