"""Rows as a text table or as CSV. Text from outside stays text in both."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

_FORMULA = re.compile(r"\s*[=+\-@\t\r]")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Without what a terminal would obey, or what a file name holds that is not text."""
    return _UNPRINTABLE.sub("?", text)


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe stops that."""
    return "'" + text if _FORMULA.match(text) else text


def write_csv(out: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Text is always quoted, so a spreadsheet that splits at semicolons starts no cell inside it.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(spreadsheet_text, header))
    writer.writerows([spreadsheet_text(x) if type(x) is str else x for x in row] for row in rows)


def write_table(out: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text is aligned left, and numbers right."""
    body = list(rows)
    columns = []
    for index, name in enumerate(header):
        is_text = not body or isinstance(body[0][index], str)
        cells = [printable(str(row[index])) if is_text else str(row[index]) for row in body]
        cells.insert(0, printable(name))
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    out.writelines("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def clock_time(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
