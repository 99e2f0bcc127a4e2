"""The parser. A subcommand's module is imported only when it runs, so that `--help` is quick."""

import argparse
import os
import sys
from collections.abc import Sequence

from streamgenre import __version__
from streamgenre.cli.helpers import Parser, at_least_one, run_command

_FORMATS = ("table", "csv", "json", "html")


def main(arguments: Sequence[str] | None = None) -> int:
    # NumPy would start a spinning thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    # argparse takes a list of positional arguments only up to the next option.
    listed = getattr(options, "sources", getattr(options, "paths", None))
    if rest and (listed is None or any(x.startswith("-") and x != "-" for x in rest)):
        parser.parse_args(arguments)
    if listed is not None:
        listed += rest
    if options.command is None:
        parser.print_help(sys.stderr)
        return 2
    return run_command("streamgenre", f"streamgenre.cli.{options.command}", options)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="streamgenre", description="Live music genre, talk and dead-air detection."
    )
    parser.add_argument("--version", action="version", version=f"streamgenre {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    run = command("run", "listen to sources, and publish over MQTT")
    _add_daemon_options(run)
    run.add_argument("--fast", action="store_true", help="play files and streams at full speed")
    run.add_argument("--json", action="store_true", help="print estimates on standard output too")
    run.add_argument("--page", action="store_true", help="serve the web page too, unless --fast")

    classify = command("classify", "name the genre of files")
    classify.add_argument("paths", nargs="+", metavar="PATH", help="files and folders")
    detail = classify.add_mutually_exclusive_group()
    detail.add_argument("--windows", action="store_true", help="each second, unsmoothed")
    detail.add_argument("--timeline", action="store_true", help="segments, as in the ledger")
    detail.add_argument(
        "--write-tags", action="store_true", help="write the genre into files that have none"
    )
    tags = classify.add_argument_group("with --write-tags")
    tags.add_argument(
        "--min-confidence", type=float, metavar="P", help="the least confidence (default: 0.7)"
    )
    tags.add_argument("--replace-tags", action="store_true", help="replace a genre that is there")
    tags.add_argument("--dry-run", action="store_true", help="show the tags, and change nothing")
    _add_output_options(classify)
    _add_model_options(classify)
    classify.add_argument("--jobs", type=at_least_one, metavar="N", help="default: one per core")
    classify.add_argument("--scheduler", metavar="ADDRESS", help="run on a Dask cluster")

    serve = command("serve", "serve the station's web page and the HTTP API")
    serve.add_argument("--listen", metavar="HOST:PORT", help="default: 127.0.0.1:9820")
    serve.add_argument("--broker", metavar="URL", help="where the daemons to watch publish")
    serve.add_argument("--sagemaker", action="store_true", help="be a SageMaker endpoint")
    _add_state_options(serve)
    _add_model_options(serve)
    _add_state_options(command("reindex", "rebuild the library's search index from its records"))

    command("devices", "list the sound cards' inputs")
    doctor = command("doctor", "check a set-up, and say how to fix it")
    _add_daemon_options(doctor)
    doctor.add_argument(
        "--notify", action="store_true", help="send a test message to each target, and a heartbeat"
    )

    _add_report_options(command("report", "show the airtime of each state and genre"))
    _add_clip_options(command("clip", "export recorded audio"))
    return parser


def _add_report_options(report: argparse.ArgumentParser) -> None:
    report.add_argument("--by", choices=("hour", "day", "week", "month", "total"), default="day")
    _add_span_options(report, required=False)
    report.add_argument("--days", metavar="DAYS", help="count only these days, such as mon-fri")
    report.add_argument("--hours", metavar="HOURS", help="count only these, such as 06:00-18:00")
    report.add_argument("--source", action="append", metavar="NAME", help="default: all")
    listing = report.add_mutually_exclusive_group()
    listing.add_argument("--segments", action="store_true", help="list segments, with their titles")
    listing.add_argument("--alarms", action="store_true", help="list alarms, with their durations")
    listing.add_argument("--plays", action="store_true", help="list each title that was played")
    _add_output_options(report)
    _add_state_options(report)


def _add_clip_options(clip: argparse.ArgumentParser) -> None:
    clip.add_argument("--source", required=True, metavar="NAME", help="the source to listen to")
    _add_span_options(clip, required=True)
    clip.add_argument(
        "--output",
        required=True,
        metavar="FILE",
        help="its ending decides the format: .wav, .flac, .mp3, .opus, .ogg or .m4a",
    )
    _add_state_options(clip)


def _add_span_options(parser: argparse.ArgumentParser, *, required: bool) -> None:
    for option, name, meaning in (
        ("--from", "start", "a date or time, such as 2027-01-31 or 'yesterday 14:10'"),
        ("--to", "end", "the same; a date is included whole"),
    ):
        parser.add_argument(option, dest=name, required=required, metavar="WHEN", help=meaning)
    parser.add_argument("--timezone", metavar="ZONE", help="such as Europe/Berlin")


def _add_daemon_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="[NAME=]SOURCE",
        help="default, device:NAME, a file, a URL, an SDP file, - (standard input) or demo",
    )
    _add_state_options(parser)
    parser.add_argument("--broker", metavar="URL", help="mqtt://HOST:PORT or mqtts://HOST:PORT")
    parser.add_argument("--node", metavar="NAME", help="this daemon's name in topics")
    parser.add_argument("--metrics", metavar="HOST:PORT", help="default: 127.0.0.1:9822")
    _add_model_options(parser)


def _add_state_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="settings in TOML")
    parser.add_argument("--state-dir", metavar="DIR", help="for the ledger, recordings and library")


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="FILE", help="default: the one that is built in")
    parser.add_argument("--provider", choices=("auto", "cpu", "cuda"))


def _add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=_FORMATS, help="default: by --output, else table")
    parser.add_argument(
        "--json", dest="format", action="store_const", const="json", help="--format json"
    )
    parser.add_argument("--output", metavar="FILE", help="default: standard output")
