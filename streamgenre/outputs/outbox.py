"""Decides which message a notification target is owed, and words it. There is no I/O here."""

import re
from collections import deque
from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo
from typing import Literal, NamedTuple

MAX_PENDING = 2_000

# Each source is analysed once a second, so one fault on several of them shows within this time.
_GATHER_SECONDS = 2.0
_RETRY_SECONDS = (1.0, 30.0)
_MAX_TITLE_LENGTH = 120
_MENTION = re.compile(r"(?<![^\W_])@")

Heading = Literal["Alarm", "Still in alarm", "Cleared", "No longer monitored"]


class Notice(NamedTuple):
    """One alarm, which stands until it has `ended_at`. Times are in Unix seconds.

    An alarm is `abandoned` if it ended only because the daemon stopped listening to its source.
    """

    source: str
    kind: str
    message: str
    raised_at: float
    ended_at: float | None = None
    abandoned: bool = False

    @property
    def key(self) -> tuple[str, str]:
        return self.source, self.kind


class Message(NamedTuple):
    heading: Heading
    notices: list[Notice]
    standing: list[Notice]  # the alarms of the same sources that still stand


class Outbox:
    """One target's unsent notices and standing alarms. `now` is on a monotonic clock."""

    def __init__(self, repeat_seconds: float) -> None:
        self.repeat_seconds = repeat_seconds
        self.pending: deque[Notice] = deque(maxlen=MAX_PENDING)
        self.dropped = 0
        self._standing: dict[tuple[str, str], Notice] = {}
        self._told_at: dict[tuple[str, str], float] = {}
        self._send_at = 0.0
        self._retry_seconds = 0.0

    def add(self, notice: Notice, now: float) -> None:
        """Queue a change. One that this target already knows of, or need not know, is ignored."""
        if (notice.ended_at is None) == (notice.key in self._standing):
            return
        if notice.ended_at is None:
            self._standing[notice.key] = notice
        else:
            del self._standing[notice.key]
            self._told_at.pop(notice.key, None)
        # News also cuts a pause between retries short.
        soon = now + _GATHER_SECONDS
        self._send_at = min(self._send_at, soon) if self.pending else soon
        self.dropped += len(self.pending) == MAX_PENDING
        self.pending.append(notice)

    def keep_only(self, sources: Collection[str]) -> None:
        """Stop repeating the alarms of sources that no longer notify this target."""
        for key in [key for key in self._standing if key[0] not in sources]:
            del self._standing[key]
            self._told_at.pop(key, None)

    @property
    def due_at(self) -> float | None:
        """When the next message should be sent, or None if none is owed."""
        if self.pending:
            return self._send_at
        if self._told_at and self.repeat_seconds:
            return max(self._send_at, min(self._told_at.values()) + self.repeat_seconds)
        return None

    def next_message(self) -> Message:
        """What to send now. Raised alarms go first, unless an earlier one's end is still unsent."""
        if not self.pending:
            return Message("Still in alarm", list(self._standing.values()), [])
        ended = [x for x in self.pending if x.ended_at is not None]
        ended_keys = {x.key for x in ended}
        raised = [
            x
            for x in self.pending
            if x.ended_at is None and not (x.key in ended_keys and self._standing.get(x.key) is x)
        ]
        if raised:
            return Message("Alarm", raised, [])
        abandoned = ended[0].abandoned
        ended = [x for x in ended if x.abandoned == abandoned]
        sources = {x.source for x in ended}
        standing = [x for x in self._standing.values() if x.source in sources]
        return Message("No longer monitored" if abandoned else "Cleared", ended, standing)

    def sent(self, message: Message, now: float) -> None:
        self._retry_seconds = 0.0
        delivered = set(map(id, message.notices))
        self.pending = deque((x for x in self.pending if id(x) not in delivered), MAX_PENDING)
        for key, notice in self._standing.items():
            if id(notice) in delivered or key not in self._told_at:
                self._told_at[key] = now

    def failed(self, now: float) -> None:
        shortest, longest = _RETRY_SECONDS
        self._retry_seconds = min(max(shortest, 2 * self._retry_seconds), longest)
        self._send_at = now + self._retry_seconds


def compose(
    message: Message, node: str, zone: tzinfo | None, now: float, max_length: int
) -> tuple[str, str]:
    """The title and the body, as plain text. Together they fit `max_length` characters."""
    title = f"{message.heading}: {_summary(message.notices)}"
    if message.standing:
        title += f" (still in alarm: {_summary(message.standing)})"
    lines = [_line(notice, message.heading, zone, now) for notice in message.notices]
    title = _without_mentions(title)[: min(_MAX_TITLE_LENGTH, max_length // 3)]
    room, body = max_length - len(title) - len(f"\r\nAnd {len(lines)} more."), ""
    for count, line in enumerate(map(_without_mentions, lines)):
        if count and len(body) + len(line) >= room:
            return title, f"{body}And {len(lines) - count} more."
        body += line[: room - 1] + "\n"
    footer = _without_mentions(f"Sent by streamgenre on {node}.")
    return title, body + footer if len(body) + len(footer) <= room else body.rstrip()


def _summary(notices: Sequence[Notice]) -> str:
    kinds = list(dict.fromkeys(x.kind.replace("_", " ") for x in notices))
    sources = list(dict.fromkeys(x.source for x in notices))
    where = ", ".join(sources) if len(sources) <= 3 else f"{len(sources)} sources"
    return f"{', '.join(kinds)} on {where}"


def _line(notice: Notice, heading: Heading, zone: tzinfo | None, now: float) -> str:
    def local(timestamp: float) -> str:
        return f"{datetime.fromtimestamp(timestamp, zone).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"

    if notice.ended_at is not None:
        verb = "was still raised" if notice.abandoned else "cleared"
        lasted = _duration(notice.ended_at - notice.raised_at)
        when = f"{verb} at {local(notice.ended_at)}, after {lasted}"
    elif heading == "Alarm":
        when = f"raised at {local(notice.raised_at)}"
    else:
        when = f"for {_duration(now - notice.raised_at)}, since {local(notice.raised_at)}"
    return f"{notice.source}: {notice.kind} {when} ({' '.join(notice.message.split())})."


def _duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def _without_mentions(text: str) -> str:
    """Chat services act on '@everyone' even in plain text. A zero-width space prevents that."""
    return _MENTION.sub("@\u200b", text)
