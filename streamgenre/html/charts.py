"""Charts as HTML fragments, with no script or inline style. templates/charts.css styles them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from streamgenre.analysis.estimate import MUSIC, UNKNOWN
from streamgenre.analysis.segments import Segment
from streamgenre.html.render import fragment
from streamgenre.util.tables import clock_time

MAX_TICKS = 8

_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600)
_LAST_LABELS = (UNKNOWN, "speech", "noise", "silence", "unavailable", "gap")


class Axis(NamedTuple):
    """A time axis in seconds. `describe` words a position for a tooltip."""

    start: int
    end: int
    ticks: Mapping[int, str]
    describe: Callable[[int], str]

    def percent(self, seconds: float) -> float:
        return round(100 * seconds / max(1, self.end - self.start), 4)


class Column(NamedTuple):
    """A period, and the seconds of each label in it."""

    start: int
    end: int
    seconds: Mapping[str, int]


class _Bar(NamedTuple):
    x: float
    width: float
    y: float
    height: float
    label: str
    tooltip: str


def label_of(segment: Segment) -> str:
    """What a segment is shown as: its genre if it is music, and else its state."""
    return segment.genre if segment.state == MUSIC else segment.state


def label_seconds(segments: Iterable[Segment]) -> Counter[str]:
    seconds: Counter[str] = Counter()
    for segment in segments:
        seconds[label_of(segment)] += segment.end - segment.start
    return seconds


def in_order(labels: Iterable[str]) -> list[str]:
    """Genres by name, then talk, then faults: the order of every stack and legend."""
    return sorted(labels, key=lambda x: (_LAST_LABELS.index(x) if x in _LAST_LABELS else -1, x))


def tick_step(seconds: int) -> int:
    """A round distance between ticks, for an axis of this length."""
    fitting = (step for step in _TICK_SECONDS if step * MAX_TICKS >= seconds)
    return next(fitting, -(-seconds // (MAX_TICKS * 43_200)) * 43_200)


def elapsed_axis(seconds: int) -> Axis:
    """The axis of a recording, which counts from its start."""
    ticks = {x: clock_time(x) for x in range(0, seconds, tick_step(seconds))}
    return Axis(0, seconds, ticks, clock_time)


def timeline(segments: Iterable[Segment], axis: Axis) -> Markup:
    """A band with a block for each segment."""
    bars = []
    for segment in segments:
        label = label_of(segment)
        x, width = map(axis.percent, (segment.start - axis.start, segment.end - segment.start))
        tooltip = f"{axis.describe(segment.start)}  {label}  {segment.title}".strip()
        bars.append(_Bar(x, width, 0, 100, label, tooltip))
    return fragment("chart.html", kind="timeline", name="Timeline", bars=bars, axis=axis)


def stacked(columns: Iterable[Column], axis: Axis) -> Markup:
    """A column of shares for each period, with the genres at the bottom."""
    bars = []
    for start, end, seconds in columns:
        x, width, top = axis.percent(start - axis.start), axis.percent(end - start), 100.0
        whole = sum(seconds.values())
        for label in in_order(name for name in seconds if seconds[name]):
            share = 100 * seconds[label] / whole
            top -= share
            tooltip = f"{axis.describe(start)}  {label}  {share:.1f} %"
            left, narrowed = round(x + 0.04 * width, 4), round(0.92 * width, 4)
            bars.append(_Bar(left, narrowed, abs(round(top, 2)), round(share, 2), label, tooltip))
    return fragment("chart.html", kind="stacked", name="Shares over time", bars=bars, axis=axis)


def legend(seconds: Mapping[str, int]) -> Markup:
    """Each label's colour, share and duration."""
    whole = sum(seconds.values())
    entries: Sequence[tuple[str, int, float]] = [
        (x, seconds[x], 100 * seconds[x] / whole) for x in in_order(seconds) if seconds[x]
    ]
    return fragment("legend.html", entries=entries)
