"""Which genres a source may play, by weekday and hour."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

from streamgenre.config.settings import FormatRule
from streamgenre.config.values import suggestion
from streamgenre.errors import ConfigError

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_TIME = r"\s*(\d{1,2})(?:[:.]([0-5]\d))?\s*"
_DASH = "[-\u2013]"


class _Slot(NamedTuple):
    genres: frozenset[str]
    start: int  # in minutes from the start of Monday
    length: int


class Schedule:
    """A source's format rules. Hours that pass midnight belong to the day on which they start."""

    def __init__(
        self, rules: Sequence[FormatRule], genres: Sequence[str], zone: tzinfo | None, setting: str
    ) -> None:
        self._zone = zone
        self._slots = []
        for rule in rules:
            allowed = frozenset(_genre(name, genres, setting) for name in rule.genres)
            start, length = parse_hours(rule.hours, setting)
            days = [day for text in rule.days for day in parse_days(text, setting)] or range(7)
            self._slots += [_Slot(allowed, day * _DAY_MINUTES + start, length) for day in days]

    def allowed(self, timestamp: float) -> frozenset[str] | None:
        """The genres of all the rules that apply, or None when none does."""
        if not self._slots:
            return None
        local = datetime.fromtimestamp(timestamp, self._zone)
        minute = local.weekday() * _DAY_MINUTES + local.hour * 60 + local.minute
        found = [
            x.genres for x in self._slots if (minute - x.start) % (7 * _DAY_MINUTES) < x.length
        ]
        return frozenset().union(*found) if found else None


def _genre(name: str, genres: Sequence[str], setting: str) -> str:
    for genre in genres:
        if genre.casefold() == unicodedata.normalize("NFC", name).strip().casefold():
            return genre
    hint = suggestion(name, genres) or f"; it has {', '.join(genres)}"
    raise ConfigError(f"{setting}: the model has no genre {name!r}{hint}")


def parse_days(text: str, setting: str) -> list[int]:
    """The days of a range such as 'mon-fri', with Monday as 0."""
    ends = []
    for word in re.split(_DASH, text.casefold(), maxsplit=1):
        found = [index for index, day in enumerate(_DAYS) if day.startswith(word.strip())]
        if len(found) != 1:
            raise ConfigError(f"{setting}: {text!r} is not a day or a range, such as 'mon-fri'")
        ends += found
    return [(ends[0] + offset) % 7 for offset in range((ends[-1] - ends[0]) % 7 + 1)]


def parse_hours(text: str, setting: str) -> tuple[int, int]:
    """The start and the length, in minutes, of a span such as '22:00-02:00'."""
    if match := re.fullmatch(_TIME + _DASH + _TIME, text):
        start, end = (int(match[n]) * 60 + int(match[n + 1] or 0) for n in (1, 3))
        if start < _DAY_MINUTES and end <= _DAY_MINUTES:
            return start, (end - start) % _DAY_MINUTES or _DAY_MINUTES
    raise ConfigError(f"{setting}: {text!r} is not a span of hours, such as '06:00-10:00'")
