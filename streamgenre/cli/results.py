"""Writes `classify`'s results in each format, as they come."""

import argparse
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from streamgenre.analysis.estimate import MUSIC, Estimate
from streamgenre.api import FileResult
from streamgenre.batch.task import Classified, Failure, FileWindow, Result
from streamgenre.outputs.payloads import estimate_fields, file_fields
from streamgenre.util.tables import clock_time, display_width, padded, printable, write_csv

# Rows are printed before later ones are known, so a longer text pushes its row's rest along.
_WIDTHS = {"tag": 23, "artist": 24, "file": 100}
_SHORT = " (short)"
_RIGHT_ALIGNED = ("start", "end", "length", "confidence")


def write_results(
    out: TextIO,
    results: Iterable[Result],
    form: str,
    options: argparse.Namespace,
    genres: Sequence[str],
    files: Sequence[str],
) -> None:
    if form == "json":
        out.writelines(json.dumps(_object(result)) + "\n" for result in results)
    elif form == "html":
        from streamgenre.html.timelines import write_timelines

        timelines = (
            (x.file, x.error if isinstance(x, Failure) else x.result.segments)
            for x in results
            if not isinstance(x, FileWindow)
        )
        write_timelines(out, timelines)
    elif form == "csv":
        if options.timeline:
            header = ["file", "start_seconds", "end_seconds", "state", "genre"]
        elif options.windows:
            header = ["file", "end_seconds", "state", "genre", "confidence", *genres]
        else:
            header = ["file", "duration_seconds", "state", "genre", "confidence", *genres]
            header += ["artist", "title", *(["tag"] if options.write_tags else [])]
        write_csv(out, header, (row for result in results for row in _csv_rows(result)))
    else:
        longest = max(map(display_width, files)) + len(_SHORT)
        widths = _WIDTHS | {"genre": max(map(len, genres)), "file": min(_WIDTHS["file"], longest)}
        rows = (row for result in results for row in _table_rows(result))
        for number, row in enumerate(rows):
            if not number:
                out.write(_line(dict(zip(row, row, strict=True)), widths))
            out.write(_line(row, widths))


def _object(result: Result) -> dict[str, object]:
    if isinstance(result, Failure):
        return result._asdict()
    if isinstance(result, FileWindow):
        return {"file": result.file, **estimate_fields(result.estimate)}
    return file_fields(result.result) | _tag_fields(result)


def _tag_fields(classified: Classified) -> dict[str, str]:
    fields = {"artist": classified.tags.artist, "title": classified.tags.title}
    return fields | ({"tag": classified.tagging} if classified.tagging else {})


def _csv_rows(result: Result) -> Iterator[Sequence[object]]:
    def values(x: FileResult | Estimate) -> Sequence[object]:
        return x.state, x.genre, *(round(p, 4) for p in (x.confidence, *x.probabilities.values()))

    if isinstance(result, FileWindow):
        yield result.file, result.estimate.end_seconds, *values(result.estimate)
    elif isinstance(result, Classified):
        whole = result.result
        yield from ((result.file, *segment[:4]) for segment in whole.segments)
        if not whole.segments:
            seconds = round(whole.duration_seconds, 3)
            yield result.file, seconds, *values(whole), *_tag_fields(result).values()


def _table_rows(result: Result) -> Iterator[dict[str, str]]:
    def values(x: FileResult | Estimate) -> dict[str, str]:
        confidence = f"{x.confidence:.2f}" if x.state == MUSIC else ""
        return {"state": x.state, "genre": x.genre, "confidence": confidence}

    file = result.file
    if isinstance(result, FileWindow):
        yield {
            "end": clock_time(result.estimate.end_seconds),
            **values(result.estimate),
            "file": file,
        }
    elif isinstance(result, Classified):
        whole = result.result
        for start, end, state, genre, _ in whole.segments:
            row = {"start": clock_time(start), "state": state, "genre": genre}
            yield row | {"length": clock_time(end - start), "file": file}
        if not whole.segments:
            yield {
                "length": clock_time(whole.duration_seconds),
                **values(whole),
                **({"tag": result.tagging} if result.tagging else {}),
                "file": file + _SHORT if whole.short else file,
                "artist": result.tags.artist,
                "title": result.tags.title,
            }


def _line(row: dict[str, str], widths: dict[str, int]) -> str:
    cells = []
    for name, text in row.items():
        width = max(8, len(name), widths.get(name, 0))
        cells.append(
            text.rjust(width) if name in _RIGHT_ALIGNED else padded(printable(text), width)
        )
    return "  ".join(cells).rstrip() + "\n"
