"""Helpers that the commands share: parsing, settings, one-line errors and output files."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TextIO

from streamgenre.errors import ConfigError, ModelError, StreamgenreError

if TYPE_CHECKING:
    from streamgenre.config.settings import Settings

_SETTINGS = ("broker", "node", "metrics", "model", "provider", "state_dir", "timezone")
_BAD_SETTINGS = 2
_INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    """Reports a bad option in one line, with the nearest one that exists."""

    _subcommand: ClassVar[Parser]  # the last parser to start, whose options the user meant

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.suggest_on_error = True

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        Parser._subcommand = self
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        from streamgenre.config.values import redacted, suggestion

        options = (word.partition("=")[0] for word in message.split() if word.startswith("--"))
        known = re.findall(r"--[\w-]+", self._subcommand.format_usage())
        hint = suggestion(next(options, ""), known) if "unrecognized" in message else ""
        self.exit(_BAD_SETTINGS, f"{self.prog}: {redacted(message)}{hint or ' (see --help)'}\n")


def at_least_one(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def settings_from(options: argparse.Namespace, *, require_sources: bool = False) -> Settings:
    from streamgenre.config.load import load_settings

    given = vars(options)
    overrides = {name: given.get(name) for name in _SETTINGS}
    return load_settings(
        given.get("config"), overrides, given.get("sources", ()), require_sources=require_sources
    )


def run_command(program: str, module: str, options: argparse.Namespace) -> int:
    """Run a module's `main`, and turn the errors that a user can fix into one line each."""
    import logging

    from streamgenre.config.values import redacted

    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    logging.basicConfig(format="%(message)s")
    for package in ("streamgenre", "offline_train"):  # libraries may only warn
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        status: int = import_module(module).main(options)
        sys.stdout.flush()
    except StreamgenreError as error:
        print(f"{program}: {redacted(str(error))}", file=sys.stderr)
        return _BAD_SETTINGS if isinstance(error, ConfigError | ModelError) else 1
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        name = redacted(str(error.filename or "output"))
        print(f"{program}: {name}: {error.strerror}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def output_format(options: argparse.Namespace) -> str:
    suffix = os.path.splitext(options.output or "")[1][1:].lower()
    by_suffix = {"csv": "csv", "json": "json", "jsonl": "json", "html": "html", "htm": "html"}
    return str(options.format or by_suffix.get(suffix, "table"))


@contextlib.contextmanager
def output(
    options: argparse.Namespace, inputs: Sequence[str | os.PathLike[str]] = ()
) -> Iterator[TextIO]:
    """Standard output, or the `--output` file, which may not be one of `inputs`."""
    from streamgenre.util.atomic import text_output

    if not options.output:
        yield sys.stdout
        return
    # Without the mark, Excel reads a CSV file in the machine's old code page.
    encoding = "utf-8-sig" if output_format(options) == "csv" else "utf-8"
    with text_output(options.output, inputs, encoding=encoding) as file:
        yield file
