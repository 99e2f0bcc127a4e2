"""`classify`'s results in each format, written as they come."""

import argparse
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from streamgenre.analysis.estimate import MUSIC, Estimate
from streamgenre.api import FileResult
from streamgenre.batch.job import Failure, Result
from streamgenre.outputs.payloads import estimate_fields, file_fields
from streamgenre.tables import clock_time, printable, write_csv


def write_results(
    out: TextIO,
    results: Iterable[Result],
    form: str,
    options: argparse.Namespace,
    genres: Sequence[str],
) -> None:
    if form == "json":
        for result in results:
            out.write(json.dumps(_object(result)) + "\n")
    elif form == "html":
        _write_page(out, (result for result in results if isinstance(result, FileResult)))
    elif form == "csv":
        position = "end_seconds" if options.windows else "duration_seconds"
        header = ["file", position, "state", "genre", "confidence", *genres]
        if options.timeline:
            header = ["file", "start_seconds", "end_seconds", "state", "genre"]
        write_csv(out, header, (row for result in results for row in _csv_rows(result)))
    else:
        width = max(map(len, genres))
        line = f"{{:>8}}  {{:8}} {{:{max(width, 8)}}}  {{:>10}}  {{}}\n".format
        first = "start" if options.timeline else "end" if options.windows else "length"
        heading = line(
            first, "state", "genre", "length" if options.timeline else "confidence", "file"
        )
        for row in (row for result in results for row in _table_rows(result)):
            out.write(heading + line(*map(printable, row)))
            heading = ""


def _object(result: Result) -> dict[str, object]:
    if isinstance(result, Failure):
        return result._asdict()
    if not isinstance(result, FileResult):
        return {"file": result[0], **estimate_fields(result[1])}
    return file_fields(result)


def _answer(result: FileResult | tuple[str, Estimate]) -> tuple[str, float, FileResult | Estimate]:
    if isinstance(result, FileResult):
        return result.file, round(result.duration_seconds, 3), result
    return result[0], result[1].end_seconds, result[1]


def _csv_rows(result: Result) -> Iterator[Sequence[object]]:
    if isinstance(result, FileResult) and result.segments:
        yield from ((result.file, *segment[:4]) for segment in result.segments)
    elif not isinstance(result, Failure):
        file, seconds, x = _answer(result)
        values = (round(value, 4) for value in (x.confidence, *x.probabilities.values()))
        yield file, seconds, x.state, x.genre, *values


def _table_rows(result: Result) -> Iterator[Sequence[str]]:
    if isinstance(result, FileResult) and result.segments:
        for start, end, state, genre, _ in result.segments:
            yield clock_time(start), state, genre, clock_time(end - start), result.file
    elif not isinstance(result, Failure):
        file, seconds, x = _answer(result)
        confidence = f"{x.confidence:.2f}" if x.state == MUSIC else ""
        note = " (short)" if isinstance(x, FileResult) and x.short else ""
        yield clock_time(seconds), x.state, x.genre, confidence, file + note


def _write_page(out: TextIO, results: Iterable[FileResult]) -> None:
    from streamgenre.airtime.page import Page, label_of

    page = Page(out, "Timeline", clock_time)
    for result in results:
        page.heading(result.file)
        page.timeline(result.segments, 0, result.segments[-1].end)
        seconds: Counter[str] = Counter()
        for segment in result.segments:
            seconds[label_of(segment)] += segment.end - segment.start
        page.legend(seconds)
        page.segment_table(result.segments)
