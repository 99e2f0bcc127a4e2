"""SageMaker's layout for a training job: settings and data in one folder, the model in another."""

import argparse
import tempfile
from collections.abc import Callable

import msgspec

from offline_train.cli.main import parser
from streamgenre.errors import ConfigError
from streamgenre.server.sagemaker import MODEL_NAME, root

_OPTIONS = ("from", "system", "steps", "name", "augment", "epochs", "seed")


def is_training_job() -> bool:
    return (root() / "input/data").is_dir()


def run_job(train: Callable[[argparse.Namespace], int]) -> int:
    """SageMaker shows the start of `output/failure` as the reason for a failed job."""
    try:
        # Everything in `model` is shipped, and the data's folder is read-only.
        with tempfile.TemporaryDirectory() as work:
            return train(parser().parse_args(_arguments(work)))
    except (Exception, SystemExit) as error:
        reason = (
            "a hyperparameter has a bad value; see the log"
            if isinstance(error, SystemExit)
            else error
        )
        (root() / "output").mkdir(exist_ok=True)
        (root() / "output/failure").write_text(str(reason), "utf-8", "replace")
        raise


def _arguments(work: str) -> list[str]:
    channels = {x.name: x for x in (root() / "input/data").iterdir() if x.is_dir()}
    names = [x for x in channels if x in ("train", "training")] or list(channels)
    if len(names) != 1:
        raise ConfigError(f"name one channel 'train'; there are {sorted(channels)}")
    file = root() / "input/config/hyperparameters.json"
    try:
        values = (
            msgspec.json.decode(file.read_bytes(), type=dict[str, str]) if file.exists() else {}
        )
    except msgspec.DecodeError as error:
        raise ConfigError(f"{file}: {error}") from None
    words = [
        "train",
        str(channels[names[0]]),
        "--out",
        str(root() / "model" / MODEL_NAME),
        "--work",
        work,
    ]
    for name, value in values.items():
        if not name.startswith(("sagemaker_", "_tuning_")):  # the platform adds these
            text = value.strip('"')  # its Python SDK writes each value as JSON
            words.append(f"--{name}={text}" if name in _OPTIONS else f"--set={name}={text}")
    return words
