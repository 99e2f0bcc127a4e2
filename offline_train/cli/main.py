"""The parser. A subcommand's module is imported only when it runs, so that `--help` is quick."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from streamgenre.cli.shell import Parser, at_least_one, run_command

_DATA = "a folder with a folder per label, or a labels.csv"


def main(arguments: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own threads fill the cores
    options = _parser().parse_args(arguments)
    if not all(map(find_spec, ("torch", "sklearn", "onnx"))):
        print(
            "streamgenre-train: install the extra 'train': pip install '.[train]'", file=sys.stderr
        )
        return 1
    return run_command("streamgenre-train", f"offline_train.cli.{options.command}", options)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="streamgenre-train", description="Make and measure streamgenre's models.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    train = commands.add_parser("train", help="make a model from labelled audio")
    train.add_argument("data", type=Path, metavar="DATA", help=_DATA)
    train.add_argument("--out", type=Path, required=True, metavar="MODEL")
    start = train.add_mutually_exclusive_group()
    start.add_argument(
        "--from",
        dest="base",
        metavar="MODEL",
        help="'default' (the default) or a model file, to give it new labels; or 'scratch'",
    )
    start.add_argument("--teachers", type=Path, metavar="DIR", help="distil musicnn and YAMNet")
    train.add_argument("--steps", type=at_least_one, metavar="N", help="when a network is trained")
    train.add_argument("--seed", type=int, default=0, metavar="N")
    train.add_argument("--name", help="what the model calls itself; default: its file's name")
    train.add_argument("--work", type=Path, metavar="DIR", help="keep caches and checkpoints here")

    evaluate = commands.add_parser("evaluate", help="measure a model through the daemon's path")
    evaluate.add_argument("model", metavar="MODEL", help="a model file, or 'default'")
    evaluate.add_argument("data", type=Path, metavar="DATA", help=_DATA)
    evaluate.add_argument(
        "--split", choices=("train", "valid", "test", "all"), help="default: test, if there is one"
    )
    evaluate.add_argument("--out", type=Path, default=Path("evaluation"), metavar="DIR",
                          help="for JSON and plots; default: evaluation")  # fmt: skip
    evaluate.add_argument("--clean-only", action="store_true", help="skip the spoilt audio")
    return parser
