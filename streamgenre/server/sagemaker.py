"""Where SageMaker puts things in a container, for training and for serving."""

import os
from pathlib import Path

MODEL_NAME = "model.sgmodel"


def root() -> Path:
    return Path(os.environ.get("SAGEMAKER_BASE_DIR", "/opt/ml"))


def trained_model() -> Path | None:
    """The model file in the archive that an endpoint was given, if it was given one."""
    return min((root() / "model").glob("*.sgmodel"), default=None)
