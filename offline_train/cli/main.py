"""The parser. A subcommand's module is imported only when it runs, so that `--help` is quick."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from streamgenre.cli.helpers import Parser, at_least_one, run_command
from streamgenre.errors import ConfigError, require_extra

_DATA = "a folder of tagged files, a folder per label, a table of tracks, or a public data set"
_SYSTEM = "'default', 'streaming', or a paper's system; 'systems' lists them"
_WITHOUT_TORCH = ("train", "compare", "export")


def main(arguments: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own threads fill the cores
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    options = parser().parse_args(arguments)
    try:
        if options.command in _WITHOUT_TORCH:
            require_extra("learn", "sklearn", "onnx")
        else:
            require_extra("train", "torch", "sklearn", "onnx", "timm")
    except ConfigError as error:
        print(f"streamgenre-train: {error}", file=sys.stderr)
        return 2
    return run_command("streamgenre-train", f"offline_train.cli.{options.command}", options)


def parser() -> argparse.ArgumentParser:
    top = Parser(prog="streamgenre-train", description="Make and measure streamgenre's models.")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    train = command("train", "make a model from labelled audio")
    _add_data(train, "?")
    train.add_argument(
        "--corrections",
        nargs="?",
        const="",
        metavar="STATE_DIR",
        help="learn from the corrections that were made on the page, alone or with DATA",
    )
    train.add_argument("--out", type=Path, metavar="MODEL", help="required, except on SageMaker")
    train.add_argument("--system", metavar="NAME", help=_SYSTEM)
    train.add_argument("--name", help="what the model calls itself; default: its file's name")
    _add_training_options(train)

    evaluate = command("evaluate", "measure a model through the daemon's path")
    evaluate.add_argument("model", metavar="MODEL", help="a model file, or 'default'")
    _add_data(evaluate)
    evaluate.add_argument(
        "--split", choices=("train", "valid", "test", "all"), help="default: test, if there is one"
    )
    _add_folder(evaluate, "evaluation")
    evaluate.add_argument("--clean-only", action="store_true", help="skip the degraded audio")

    command("systems", "list the systems and their settings")

    crossval = command("crossval", "train and test systems under one protocol, and compare them")
    crossval.add_argument("--system", action="append", required=True, metavar="NAME", help=_SYSTEM)
    _add_experiment_options(crossval, "5-fold", leaky=True)

    reproduce = command("reproduce", "run a paper's experiment, and show its figure beside ours")
    reproduce.add_argument(
        "paper", metavar="PAPER", help="densenet, bi-hybridnet, zfnet, mk-nn or dsp"
    )
    which = reproduce.add_mutually_exclusive_group()
    which.add_argument("--all", action="store_true", help="its ablations and baselines too")
    which.add_argument("--system", action="append", metavar="NAME", help="only these")
    _add_experiment_options(reproduce, "the paper's", leaky=True)

    tune = command("tune", "search a system's settings with FGLGO")
    tune.add_argument("--system", required=True, metavar="NAME", help=_SYSTEM)
    tune.add_argument("--geese", type=at_least_one, default=6, metavar="N", help="default: 6")
    tune.add_argument("--iterations", type=at_least_one, default=8, metavar="N", help="default: 8")
    _add_experiment_options(tune, "5-fold", leaky=False)

    compare = command("compare", "show finished runs in one table")
    compare.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="a run, or a folder of runs"
    )
    compare.add_argument("--out", type=Path, metavar="FILE", help="write the table as HTML too")

    export = command("export", "write a finished run's model as a model file")
    export.add_argument(
        "run", type=Path, metavar="RUN", help="a run; of a folder of runs, the best"
    )
    export.add_argument("--out", type=Path, required=True, metavar="MODEL")
    export.add_argument("--fold", type=at_least_one, default=1, metavar="N", help="default: 1")
    return top


def _add_data(command: argparse.ArgumentParser, count: str | None = None) -> None:
    command.add_argument("data", type=Path, nargs=count, metavar="DATA", help=_DATA)
    group = command.add_argument_group("if the data is not understood")
    group.add_argument("--labels-from", choices=("tags", "folders"), help="for a folder of audio")
    for role in ("file", "label", "artist"):
        group.add_argument(f"--{role}-column", metavar="NAME", help=f"a table's column of {role}s")
    group.add_argument(
        "--audio-root",
        type=Path,
        metavar="DIR",
        help="where a table's files are; default: beside it",
    )


def _add_training_options(command: argparse.ArgumentParser) -> None:
    start = command.add_mutually_exclusive_group()
    start.add_argument(
        "--from",
        dest="base",
        metavar="MODEL",
        help="the model whose encoder gets a new last layer; or 'scratch', for a whole network",
    )
    start.add_argument(
        "--teachers", type=Path, metavar="DIR", help="to distil into a whole network"
    )
    command.add_argument(
        "--keep-genres",
        action="store_true",
        help="keep that model's genres, and start from its layer",
    )
    command.add_argument("--steps", type=at_least_one, metavar="N", help="of a whole network")
    command.add_argument(
        "--augment", metavar="SET", help="S1 to S5t, or effects such as broadcast or noise+pitch"
    )
    command.add_argument("--epochs", type=at_least_one, metavar="N", help="of a paper's network")
    command.add_argument(
        "--set",
        action="append",
        type=_setting,
        metavar="NAME=VALUE",
        help="a setting of the system",
    )
    command.add_argument("--seed", type=_seed, default=0, metavar="N")
    command.add_argument("--work", type=Path, metavar="DIR", help="keep caches here")


def _add_experiment_options(
    command: argparse.ArgumentParser, protocol: str, *, leaky: bool
) -> None:
    _add_data(command)
    command.add_argument(
        "--protocol", help=f"K-fold, 1+9, 8:1:1, 80:20 or official; default: {protocol}"
    )
    command.add_argument("--max-folds", type=at_least_one, metavar="N", help="stop after this many")
    if leaky:
        command.add_argument(
            "--leaky-split",
            action="store_true",
            help="split after augmenting, which inflates scores",
        )
        command.add_argument("--degraded", action="store_true", help="test on degraded audio too")
    _add_training_options(command)
    _add_folder(command, "runs")
    command.add_argument("--scheduler", metavar="ADDRESS", help="run on a Dask cluster")


def _add_folder(command: argparse.ArgumentParser, name: str) -> None:
    command.add_argument(
        "--out", type=Path, default=Path(name), metavar="DIR", help=f"default: {name}"
    )


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip().casefold().replace("-", "_"), value.strip()


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**32 - 1}")
    return int(text)
