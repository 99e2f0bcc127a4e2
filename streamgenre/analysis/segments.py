"""Runs of seconds with the same state, genre and title."""

from typing import NamedTuple


class Segment(NamedTuple):
    """Whole seconds: from the start of a recording, or in the ledger since 1970 in UTC."""

    start: int
    end: int
    state: str
    genre: str
    title: str = ""


def extend(segments: list[Segment], new: Segment) -> None:
    """Append `new`, or lengthen the last segment if `new` continues it."""
    if segments and segments[-1].end == new.start and segments[-1][2:] == new[2:]:
        segments[-1] = segments[-1]._replace(end=new.end)
    else:
        segments.append(new)
