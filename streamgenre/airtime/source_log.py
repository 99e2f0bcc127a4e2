"""Gives each second of a source its time, and passes it to the ledger and the recorder.

Both get the same time for the same second, which is what keeps recordings aligned with the ledger.
"""

import logging
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from streamgenre.airtime.ledger import Alarm, SourceKind, ledger_key
from streamgenre.airtime.writer import LedgerWriter
from streamgenre.analysis.estimate import NO_GENRE, UNAVAILABLE, Estimate
from streamgenre.analysis.segments import Segment
from streamgenre.audio.decode import Block
from streamgenre.recording.recorder import Recorder

log = logging.getLogger(__name__)

BURST_WAIT_SECONDS = 2
MAX_BURST_SECONDS = 40  # more than this at once is not live audio

_JITTER_SECONDS = 0.5
_ON_TIME_SECONDS = 2
_MAX_BEHIND_SECONDS = 10
_BEHIND_PATIENCE_SECONDS, _AHEAD_PATIENCE_SECONDS = 20, 600
_MAX_STALL_SECONDS = 60  # a longer hole is a jump of the host's clock, or a suspended machine


class AirtimeClock:
    """Lays seconds end to end, and corrects that only when it strays from the host's clock.

    A card's clock drifts and a stream arrives unevenly, so neither counting nor the times of
    arrival would do alone.
    """

    def __init__(self, end: int, *, max_behind: float, max_ahead: float) -> None:
        self.end = end
        self._max_behind, self._max_ahead = max_behind, max_ahead
        self._ahead_patience = _AHEAD_PATIENCE_SECONDS if max_ahead < math.inf else math.inf
        self._on_time_at = float(end)

    def advance(self, now: float) -> int:
        """Return the start of the next second, whose end arrived at `now`."""
        self.end += 1
        behind, astray_seconds = now - self.end, now - self._on_time_at
        if not -self._max_ahead <= behind <= self._max_behind:
            self.end = round(now)
        elif behind > _ON_TIME_SECONDS and astray_seconds > _BEHIND_PATIENCE_SECONDS:
            self.end = round(now)  # the stream stalled, and is not catching up
        elif behind < -_ON_TIME_SECONDS and astray_seconds > self._ahead_patience:
            self.end -= 1  # this drops a second from the record, so it is done rarely
        elif abs(behind) > _ON_TIME_SECONDS:
            return self.end - 1
        self._on_time_at = now
        return self.end - 1


class _Second(NamedTuple):
    audio: Block | None
    timestamp: float
    content: tuple[str, str, str] | None  # state, genre and title


class SourceLog:
    """One source's airtime, alarms and audio. Only the analysis thread calls it.

    A server starts a listener with a burst of audio that has already been on air. So the first
    seconds of a connection wait until the burst is over, and are then dated back from the newest.
    """

    def __init__(
        self,
        name: str,
        kind: SourceKind,
        writer: LedgerWriter,
        make_recorder: Callable[[str, SourceKind, int], Recorder],
        *,
        is_card: bool = False,
        is_pipe: bool = False,
    ) -> None:
        self._name, self._writer, self._make_recorder = name, writer, make_recorder
        self._is_card, self._may_be_replay = is_card, is_pipe
        self._clock: AirtimeClock | None = None
        self._reached: int | None = None  # the end of the last row
        self._held: list[_Second] = []
        self._burst_start = self._burst_seen_at = 0.0
        self._without_estimate: list[int] = []
        self._alarms: dict[str, Alarm] = {}
        self._recorder: Recorder | None = None
        self._record_days = 0
        self._closed = False
        self._register(kind, time.time())

    @property
    def recording_problem(self) -> str:
        """Why the audio is not being recorded as it should be, or an empty string."""
        return self._recorder.problem if self._recorder else ""

    def record(self, days: int) -> None:
        """Record the audio and keep it for so many days, or with 0 stop recording."""
        self._record_days = days
        if self._recorder and days:
            self._recorder.days = days
        elif self._recorder:
            self._recorder.stop()
            self._recorder = None
        elif days:
            self._recorder = self._make_recorder(self.key, self.kind, days)

    def add(self, audio: Block, timestamp: float, estimate: Estimate | None, title: str) -> None:
        """Log the second that ended at `timestamp`. With no estimate, it gets the next one."""
        content = (estimate.state, estimate.genre, title) if estimate else None
        second = _Second(audio if self._recorder else None, timestamp, content)
        self._release_if_due(timestamp)
        if self._clock:
            self._place(self._clock, second)
            return
        self._held.append(second)
        implied_start = timestamp - len(self._held)
        if len(self._held) == 1 or implied_start < self._burst_start - _JITTER_SECONDS:
            self._burst_start, self._burst_seen_at = implied_start, timestamp
        is_endless = len(self._held) > MAX_BURST_SECONDS
        if is_endless and self._may_be_replay:
            self._become_trial()
        if is_endless or self.kind == "trial":
            self._release()

    def skip(self, seconds: int) -> None:
        """Leave a gap for audio that was dropped."""
        self._release()
        if self._clock:
            self._clock.end += seconds
            self._reached = self._clock.end

    def tick(self, now: float, *, lost: bool) -> None:
        """Note that time passes. Call it about once a second, whether or not audio comes."""
        self._release_if_due(now)
        if lost and not self._held:
            self._clock, self._without_estimate = None, []
            self._note_unavailable_until(round(now))
        moment = self._now(now)
        for kind, alarm in self._alarms.items():
            if abs(moment - alarm.end) >= _MAX_STALL_SECONDS and self.kind != "trial":
                # The clock has jumped, and that time must not count towards the duration.
                self._writer.put_alarm(self.key, alarm._replace(ending="stopped"))
                alarm = alarm._replace(start=moment)
            self._alarms[kind] = alarm._replace(end=max(alarm.start, moment))
            self._writer.put_alarm(self.key, self._alarms[kind])

    def alarm(self, kind: str, active: bool, message: str) -> None:
        now = self._now(time.time())
        if active and kind not in self._alarms and not self._closed:
            self._alarms[kind] = Alarm(kind, now, now, message, "active")
            self._writer.put_alarm(self.key, self._alarms[kind])
        elif not active and (alarm := self._alarms.pop(kind, None)):
            cleared = alarm._replace(end=max(alarm.start, now), ending="cleared")
            self._writer.put_alarm(self.key, cleared)

    def end(self) -> None:
        """Close the log for good. The time after it is not an outage."""
        if self._may_be_replay and len(self._held) > 2 * BURST_WAIT_SECONDS:
            self._become_trial()
        if not self._closed:
            self.close()
            self._writer.retire(self.key)

    def close(self) -> None:
        self._release()
        self.record(0)
        self._closed = True
        now = self._now(time.time())
        while self._alarms:
            _, alarm = self._alarms.popitem()
            stopped = alarm._replace(end=max(alarm.start, now), ending="stopped")
            self._writer.put_alarm(self.key, stopped)

    def _register(self, kind: SourceKind, now: float) -> None:
        self.kind = kind
        self.key = ledger_key(self._name, kind)
        if not self._may_be_replay:
            self._writer.register(self.key, kind, round(now) - 1)

    def _become_trial(self) -> None:
        log.info("%s: faster than real time, so it is logged as a replay", self._name)
        days, self._may_be_replay = self._record_days, False
        self.record(0)
        self._register("trial", self._held[0].timestamp)
        self.record(days)

    def _now(self, timestamp: float) -> int:
        """The time of an alarm. A fast replay's alarms run ahead of the clock with its audio."""
        ahead = self._clock.end if self._clock and self.kind == "trial" else timestamp
        return round(max(timestamp, ahead))

    def _release_if_due(self, now: float) -> None:
        if self._held and abs(now - self._burst_seen_at) >= BURST_WAIT_SECONDS:
            self._release()

    def _release(self) -> None:
        held, self._held = self._held, []
        if not held:
            return
        if self._may_be_replay:  # it has turned out to be live
            self._may_be_replay = False
            self._register(self.kind, held[0].timestamp)
        start = round(min(x.timestamp - count for count, x in enumerate(held, 1)))
        behind, ahead = _MAX_BEHIND_SECONDS, float(MAX_BURST_SECONDS)
        if self.kind == "trial":
            start, ahead = round(held[0].timestamp) - 1, math.inf
        elif self._is_card:
            behind = ahead = _ON_TIME_SECONDS
        self._clock = clock = AirtimeClock(start, max_behind=behind, max_ahead=ahead)
        for count, second in enumerate(held, 1):
            self._place(clock, second._replace(timestamp=start + count))

    def _place(self, clock: AirtimeClock, second: _Second) -> None:
        start = clock.advance(second.timestamp)
        if not self._is_card:  # a card's holes are only the drift of its clock
            self._note_unavailable_until(start)
        self._reached = start + 1
        if self._recorder and second.audio:
            self._recorder.add(start, second.audio)
        self._without_estimate.append(start)
        if second.content:
            for own in self._without_estimate:
                self._writer.add(self.key, Segment(own, own + 1, *second.content))
            self._without_estimate.clear()

    def _note_unavailable_until(self, end: int) -> None:
        if self._reached is None or abs(end - self._reached) >= _MAX_STALL_SECONDS:
            self._reached = end
        elif end > self._reached:
            self._writer.add(self.key, Segment(self._reached, end, UNAVAILABLE, NO_GENRE))
            self._reached = end
