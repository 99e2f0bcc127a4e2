"""What the commands share: errors as one line, exit statuses, and where output goes."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any, NoReturn, TextIO

from streamgenre.errors import ConfigError, ModelError, StreamgenreError

_BAD_SETTINGS = 2
_INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    _known_options: set[str] = set()  # noqa: RUF012 (shared with the subcommands' parsers)

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        self._known_options.update(names)
        return super().add_argument(*names, **settings)

    def error(self, message: str) -> NoReturn:
        from streamgenre.config.values import redacted, suggestion

        options = (word.partition("=")[0] for word in message.split() if word.startswith("--"))
        hint = (
            suggestion(next(options, ""), self._known_options) if "unrecognized" in message else ""
        )
        self.exit(_BAD_SETTINGS, f"{self.prog}: {redacted(message)}{hint or ' (see --help)'}\n")


def at_least_one(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def run_command(program: str, module: str, options: argparse.Namespace) -> int:
    import logging

    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    logging.basicConfig(format="%(message)s")
    for package in ("streamgenre", "offline_train"):  # libraries may only warn
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        status: int = import_module(module).main(options)
        sys.stdout.flush()
    except StreamgenreError as error:
        print(f"{program}: {error}", file=sys.stderr)
        return _BAD_SETTINGS if isinstance(error, ConfigError | ModelError) else 1
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"{program}: {error.filename or 'output'}: {error.strerror}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def output_format(options: argparse.Namespace) -> str:
    suffix = os.path.splitext(options.output or "")[1][1:].lower()
    by_suffix = {"csv": "csv", "json": "json", "jsonl": "json", "html": "html", "htm": "html"}
    return str(options.format or by_suffix.get(suffix, "table"))


@contextlib.contextmanager
def output(options: argparse.Namespace) -> Iterator[TextIO]:
    if not options.output:
        yield sys.stdout
        return
    # Without the mark, Excel reads a CSV file in the machine's old code page.
    encoding = "utf-8-sig" if output_format(options) == "csv" else "utf-8"
    with open(options.output, "w", encoding=encoding, errors="replace") as file:
        yield file
