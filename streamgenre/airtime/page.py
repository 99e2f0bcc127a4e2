"""Airtime as one HTML page that loads nothing and runs no script."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from itertools import cycle
from typing import TextIO

from streamgenre.airtime.history import GAP
from streamgenre.analysis.estimate import MUSIC, UNKNOWN
from streamgenre.analysis.segments import Segment
from streamgenre.tables import clock_time, printable

# Hues are for genres. What is not a genre is grey, or red where it is a fault.
_HUES = ("#4e79a7", "#f28e2b", "#59a14f", "#b07aa1", "#edc948", "#76b7b2", "#ff9da7",
         "#9c755f", "#a0cbe8", "#8cd17d", "#d37295", "#b6992d", "#6a51a3", "#ffbe7d")  # fmt: skip
_FIXED = {"speech": "#5f6770", UNKNOWN: "#c5c9ce", "noise": "#8b1a1a", "silence": "#15181c",
          "unavailable": "#e15759", GAP: "transparent"}  # fmt: skip
_TICKS = 5
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2126; max-width: 72rem; margin: 2rem auto;
  padding: 0 1rem }
h1 { font-size: 1.4rem } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; overflow-wrap: anywhere }
svg { display: block; width: 100%; height: 5rem; shape-rendering: crispEdges }
svg, i { background: repeating-linear-gradient(45deg, #fff 0 4px, #e2e5e8 4px 6px) }
.axis { display: flex; justify-content: space-between; gap: 1rem; color: #5f6770; font-size: .8rem }
ul { display: flex; flex-wrap: wrap; gap: .2rem 1.2rem; list-style: none; padding: 0 }
i { display: inline-block; width: .8em; height: .8em; margin-right: .4em }
details { overflow-x: auto; margin: .5rem 0 } summary { cursor: pointer }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .85rem }
td, th { text-align: left; padding: .15rem .8rem .15rem 0; border-bottom: 1px solid #e2e5e8;
  white-space: nowrap }
</style>
"""


def label_of(segment: Segment) -> str:
    return segment.genre if segment.state == MUSIC else segment.state


class Page:
    """Written as it goes. `moment` turns a position in seconds into text."""

    def __init__(self, out: TextIO, title: str, moment: Callable[[int], str]) -> None:
        self._out, self._moment = out, moment
        self._colours, self._hues = dict(_FIXED), cycle(_HUES)
        out.write(f"{_HEAD}<title>{_text(title)}</title>\n<h1>{_text(title)}</h1>\n")

    def heading(self, text: str) -> None:
        self._out.write(f"<h2>{_text(text)}</h2>\n")

    def timeline(self, segments: Iterable[Segment], start: int, end: int) -> None:
        self._begin_chart(start, end)
        for segment in segments:
            label = label_of(segment)
            hint = f"{self._moment(segment.start)}  {label}  {segment.title}"
            self._bar(segment.start - start, segment.end - segment.start, 0, 1, label, hint)
        self._end_chart(start, end)

    def stacked(self, edges: Sequence[int], seconds: Mapping[str, Sequence[int]]) -> None:
        """For spans with too many segments to draw: a column of shares for each period."""
        self._begin_chart(edges[0], edges[-1])
        for index, start in enumerate(edges[:-1]):
            width, top = edges[index + 1] - start, 0.0
            whole = max(width, sum(values[index] for values in seconds.values()))
            for label, values in seconds.items():
                if share := values[index] / whole:
                    hint = f"{self._moment(start)}  {label}  {share:.0%}"
                    self._bar(start - edges[0], width, top, share, label, hint)
                    top += share
        self._end_chart(edges[0], edges[-1])

    def legend(self, seconds: Mapping[str, int]) -> None:
        self._out.write("<ul>")
        for label, own in (+Counter(seconds)).most_common():
            colour = "" if label == GAP else f' style="background:{self._colour(label)}"'
            share = own / sum(seconds.values())
            self._out.write(
                f"<li><i{colour}></i><b>{_text(label)}</b> {share:.1%}, {clock_time(own)}"
            )
        self._out.write("</ul>\n")

    def table(self, caption: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self._out.write(f"<details><summary>{_text(caption)}</summary><table><tr>")
        self._out.writelines(f"<th>{_text(name)}" for name in header)
        for row in rows:
            cells = (_text(x) if type(x) is str else str(x) for x in row)
            self._out.write("\n<tr><td>" + "<td>".join(cells))
        self._out.write("</table></details>\n")

    def segment_table(self, segments: Iterable[Segment]) -> None:
        rows = (
            (self._moment(x.start), clock_time(x.end - x.start), label_of(x), x.title)
            for x in segments
        )
        self.table("Segments", ("start", "length", "what", "title"), rows)

    def _colour(self, label: str) -> str:
        if label not in self._colours:
            self._colours[label] = next(self._hues)
        return self._colours[label]

    def _begin_chart(self, start: int, end: int) -> None:
        self._span = end - start
        box = 'viewBox="0 0 100 1" preserveAspectRatio="none"'
        self._out.write(f'<svg role="img" aria-label="Timeline" {box}>\n')

    def _bar(self, x: int, width: int, y: float, height: float, label: str, hint: str) -> None:
        self._out.write(
            f'<rect x="{100 * x / self._span:.6g}" width="{100 * width / self._span:.6g}" '
            f'y="{y:.4g}" height="{height:.4g}" '
            f'fill="{self._colour(label)}"><title>{_text(hint.strip())}</title></rect>\n'
        )

    def _end_chart(self, start: int, end: int) -> None:
        ticks = (start + (end - start) * n // (_TICKS - 1) for n in range(_TICKS))
        labels = "".join(f"<span>{_text(self._moment(tick))}</span>" for tick in ticks)
        self._out.write(f'</svg><div class="axis">{labels}</div>\n')


def _text(text: str) -> str:
    return escape(printable(text))
