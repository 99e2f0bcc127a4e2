"""The station's local time: times as people type them, and periods as spans of UTC seconds."""

import logging
import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from typing import Literal, NamedTuple

from streamgenre.airtime.spans import Span, merged, within
from streamgenre.config.schedule import parse_days, parse_hours
from streamgenre.errors import ConfigError

log = logging.getLogger(__name__)

Period = Literal["hour", "day", "week", "month"]

HOUR = 3600

_LATEST = 1 << 37  # some 4,000 years on, and within what `datetime` can show
_TYPED_TIME = re.compile(
    r"(?P<day>today|yesterday|\d{4}([-/])\d\d?\2\d\d?)?(?:^|$|t|,? at |,? )"
    r"(?:(?P<hour>\d\d?)(?:[:.](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d))?|(?= ?[ap]m))"
    r" ?(?P<half>[ap]m)?)?"
)


class Daypart(NamedTuple):
    """The days and hours that a report counts. Hours past midnight belong to the day before."""

    weekdays: frozenset[int]
    start_minute: int
    minutes: int
    description: str

    @classmethod
    def parse(cls, days: str | None, hours: str | None) -> Daypart:
        named = {"weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun"}
        words = (word.strip() for word in (days or "mon-sun").casefold().split(","))
        weekdays = frozenset(
            x for word in words for x in parse_days(named.get(word, word), "--days")
        )
        description = ", ".join(filter(None, (days, hours)))
        return cls(weekdays, *parse_hours(hours or "0-24", "--hours"), description)

    def spans(self, limits: list[Span], zone: tzinfo | None) -> list[Span]:
        """The parts of `limits` that count."""
        found = []
        for start, end in limits:
            first, last = (local(x, zone).date().toordinal() for x in (start, end))
            for day in map(date.fromordinal, range(first - 1, last + 1)):
                if day.weekday() in self.weekdays:
                    opens = datetime.combine(day, time(), zone) + timedelta(
                        0, 60 * self.start_minute
                    )
                    closes = opens + timedelta(minutes=self.minutes)
                    found.append((int(opens.timestamp()), int(closes.timestamp())))
        return list(within(merged(found), limits))


def local(timestamp: float, zone: tzinfo | None) -> datetime:
    """The time in `zone`, or with None in the machine's own zone."""
    moment = datetime.fromtimestamp(timestamp, zone)
    return moment if zone else moment.astimezone()


def period_start(timestamp: int, period: Period, zone: tzinfo | None) -> int:
    now = local(timestamp, zone)
    if period == "hour":
        return timestamp - now.minute * 60 - now.second
    days_in = {"day": 0, "week": now.weekday(), "month": now.day - 1}[period]
    return _midnight(now.date() - timedelta(days_in), zone)


def period_end(timestamp: int, period: Period, zone: tzinfo | None) -> int:
    now = local(timestamp, zone)
    if period == "hour":
        return timestamp + HOUR - now.minute * 60 - now.second
    if period == "month":
        return _midnight(date(now.year + now.month // 12, now.month % 12 + 1, 1), zone)
    return _midnight(now.date() + timedelta(7 - now.weekday() if period == "week" else 1), zone)


def edges(start: int, end: int, period: Period, zone: tzinfo | None) -> list[int]:
    """`start`, each period's beginning after it, and `end`. A day may have 23 or 25 hours."""
    found = [start]
    while found[-1] < end:
        found.append(min(period_end(found[-1], period, zone), end))
    return found


def covering(spans: Iterable[Span], period: Period, zone: tzinfo | None) -> Iterator[Span]:
    """The whole periods that the spans touch, in order."""
    widened = ((period_start(a, period, zone), period_end(b - 1, period, zone)) for a, b in spans)
    for start, end in merged(widened):
        yield from pairwise(edges(start, end, period, zone))


def parse_time(text: str, zone: tzinfo | None, option: str, *, end_of_day: bool = False) -> int:
    """Read a time such as 'yesterday 14:10'. A date alone is its start, or else its end."""
    try:
        moment = _as_typed(" ".join(text.casefold().split()), zone, end_of_day)
        moment = moment.replace(tzinfo=moment.tzinfo or zone)
        timestamp = min(max(0, int(moment.timestamp())), _LATEST)
        repeated = moment.replace(fold=1).timestamp() > moment.timestamp()
    except ValueError, OverflowError:
        raise ConfigError(
            f"{option}: {text!r} is not a date or time such as 2027-01-31, '2027-01-31 06:00', "
            "'yesterday 14:10:30' or 'now'"
        ) from None
    if repeated:
        first, second = (local(moment.replace(fold=x).timestamp(), zone) for x in (0, 1))
        message = "%s: the clocks show that time twice; taking %s, and not %s"
        log.warning(message, option, first.isoformat(), second.isoformat())
    return timestamp


def parse_span(
    start: str | None, end: str | None, zone: tzinfo | None
) -> tuple[int | None, int | None]:
    """Read the options --from and --to."""
    first = None if start is None else parse_time(start, zone, "--from")
    last = None if end is None else parse_time(end, zone, "--to", end_of_day=True)
    if first is not None and last is not None and last <= first:
        shown = (f"{local(x, zone):%Y-%m-%d %H:%M:%S}" for x in (last, first))
        raise ConfigError("--to ({}) must be later than --from ({})".format(*shown))
    return first, last


def _as_typed(text: str, zone: tzinfo | None, end_of_day: bool) -> datetime:
    now = datetime.now(zone)
    if text == "now":
        return now.astimezone()
    if not (text and (match := _TYPED_TIME.fullmatch(text))):
        whole_day = end_of_day and len(text) <= len("2027-01-31")
        return datetime.fromisoformat(text.upper()) + timedelta(whole_day)
    named = {None: now.date(), "today": now.date(), "yesterday": now.date() - timedelta(1)}
    day = named.get(match["day"]) or date(*map(int, re.split("[-/]", match["day"])))
    if not match["hour"]:
        return datetime.combine(day + timedelta(end_of_day), time())
    hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
    if match["half"] and hour <= 12:
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    if (hour, minute, second) == (24, 0, 0):
        return datetime.combine(day + timedelta(1), time())
    return datetime.combine(day, time(hour, minute, second))


def _midnight(day: date, zone: tzinfo | None) -> int:
    return int(datetime.combine(day, time(), zone).timestamp())
