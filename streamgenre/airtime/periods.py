"""Hours, days and weeks of the station's time zone, as spans of UTC seconds."""

from datetime import datetime, time, timedelta, tzinfo
from typing import Literal

from streamgenre.airtime.ledger import QUARTER
from streamgenre.errors import ConfigError

Period = Literal["hour", "day", "week"]

_HOUR = 3600


def local(timestamp: float, zone: tzinfo | None) -> datetime:
    return (
        datetime.fromtimestamp(timestamp, zone)
        if zone
        else datetime.fromtimestamp(timestamp).astimezone()
    )


def edges(start: int, end: int, period: Period, zone: tzinfo | None) -> list[int]:
    """`start`, each period's beginning after it, and `end`. A day may have 23 or 25 hours."""
    found = [start]
    while found[-1] < end:
        now = local(found[-1], zone)
        if period == "hour":
            following = found[-1] + _HOUR - now.minute * 60 - now.second
        else:
            day = now.date() + timedelta(7 - now.weekday() if period == "week" else 1)
            following = int(datetime.combine(day, time(), zone).timestamp())
        found.append(min(following, end))
    return found


def period_start(timestamp: int, period: Period, zone: tzinfo | None) -> int:
    now = local(timestamp, zone)
    if period == "hour":
        return timestamp - now.minute * 60 - now.second
    day = now.date() - timedelta(now.weekday() if period == "week" else 0)
    return int(datetime.combine(day, time(), zone).timestamp())


def parse_moment(text: str, zone: tzinfo | None, option: str, *, end_of_day: bool = False) -> int:
    """A date alone stands for its start or, with `end_of_day`, its end."""
    today = datetime.now(zone).date()
    named = {"today": today, "yesterday": today - timedelta(1)}
    text = str(named.get(text.lower(), text))
    try:
        moment = datetime.fromisoformat(text)
        if end_of_day and len(text) <= len("2027-01-31"):
            moment += timedelta(1)
        timestamp = int(moment.replace(tzinfo=moment.tzinfo or zone).timestamp())
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{option}: {text!r} is not 'today', 'yesterday', 2027-01-31 or 2027-01-31T06:00"
        ) from None
    if timestamp % QUARTER:
        raise ConfigError(
            f"{option}: {text!r} is not on a quarter hour, as a report's limits must be"
        )
    return timestamp
