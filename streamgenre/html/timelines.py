"""The page of `streamgenre classify --timeline`."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from streamgenre.analysis.segments import Segment
from streamgenre.html import charts
from streamgenre.html.render import environment


def write_timelines(out: TextIO, files: Iterable[tuple[str, Sequence[Segment] | str]]) -> None:
    """Write a section for each file as it comes: its segments, or the reason why it has none."""
    template = environment().get_template("timelines.html")
    out.writelines(template.generate(files=files, charts=charts))
