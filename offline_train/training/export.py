"""Exports a torch module to ONNX."""

import io
import warnings

import torch
from torch import Tensor, nn

from offline_train.training.loop import TORCH_LOCK

OPSET = 17


def to_onnx(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: list[str],
    free_axes: dict[str, dict[int, str]],
) -> bytes:
    file = io.BytesIO()
    # The tracing exporter writes an LSTM as one operator, and no source paths into the graph.
    with TORCH_LOCK, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            dynamo=False,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=free_axes,
            opset_version=OPSET,
        )
    return file.getvalue()
