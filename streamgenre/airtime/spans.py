"""Set operations on spans of time. A span includes its start, but not its end."""

from collections.abc import Iterable, Iterator

Span = tuple[int, int]

FOREVER = 1 << 62  # stands for an open end


def without(spans: Iterable[Span], holes: Iterable[Span]) -> Iterator[Span]:
    """What is left of the spans outside the holes. Both are in order of their starts."""
    remaining = iter(holes)
    hole = next(remaining, None)
    for start, end in spans:
        while hole and hole[0] < end:
            if start < hole[0]:
                yield start, hole[0]
            start = max(start, hole[1])
            if hole[1] > end:
                break
            hole = next(remaining, None)
        if start < end:
            yield start, end


def within(spans: Iterable[Span], limits: Iterable[Span]) -> Iterator[Span]:
    """The parts of the spans that lie inside the limits. Each is in order, with no overlaps."""
    remaining = iter(limits)
    limit = next(remaining, None)
    for start, end in spans:
        while limit and limit[0] < end:
            if max(start, limit[0]) < min(end, limit[1]):
                yield max(start, limit[0]), min(end, limit[1])
            if limit[1] > end:
                break
            limit = next(remaining, None)


def merged(spans: Iterable[Span]) -> list[Span]:
    """The union of any spans, in order."""
    union: list[Span] = []
    for start, end in sorted(spans):
        if union and start <= union[-1][1]:
            union[-1] = union[-1][0], max(end, union[-1][1])
        elif start < end:
            union.append((start, end))
    return union
