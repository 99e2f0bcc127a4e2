"""Writes rows as a text table or as CSV. Text from outside stays text in both."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

_FORMULA = re.compile(r"\s*[=+\-@\t\r]")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Replace control characters, and the bytes of a file name that are not text."""
    return _UNPRINTABLE.sub("?", text)


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def write_csv(out: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Text is always quoted, so a spreadsheet that splits at semicolons starts no cell inside it.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(spreadsheet_text, header))
    writer.writerows([spreadsheet_text(x) if type(x) is str else x for x in row] for row in rows)


def write_table(out: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write aligned columns: text to the left, and numbers to the right."""
    body = list(rows)
    columns = []
    for index, name in enumerate(header):
        is_text = not body or isinstance(body[0][index], str)
        cells = [printable(str(row[index])) if is_text else str(row[index]) for row in body]
        cells.insert(0, printable(name))
        width = max(map(display_width, cells))
        columns.append([padded(cell, width) if is_text else cell.rjust(width) for cell in cells])
    out.writelines("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def display_width(text: str) -> int:
    """The columns that text takes in a terminal, where a Korean or Chinese letter takes two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def padded(text: str, width: int) -> str:
    return text + " " * (width - display_width(text))


def clock_time(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
