"""The network as ONNX graphs, and new last layers for graphs that exist."""

import io
import warnings

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from offline_train.systems.streaming.encoder import ENCODING
from offline_train.systems.streaming.frontend import SAMPLE_RATE
from offline_train.systems.streaming.head import WINDOW_SECONDS, Head
from offline_train.systems.streaming.network import Network

OPSET = 17
_GENRE_LAYER = ("head.genre.weight", "head.genre.bias")


class _Probabilities(nn.Module):
    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        genres, states, embedding = self.head(windows)
        return genres.softmax(1), states.softmax(1), embedding


def export_graphs(network: Network) -> tuple[bytes, bytes]:
    encoder = to_onnx(
        network.cpu().encoder,
        {
            "audio": torch.ones(2, 2 * SAMPLE_RATE),
            "context": torch.zeros(2, network.encoder.context_size),
        },
        ["encodings", "next_context"],
        {"audio": {0: "streams", 1: "samples"}, "context": {0: "streams"}},
    )
    head = to_onnx(
        _Probabilities(network.head),
        {"windows": torch.ones(1, WINDOW_SECONDS, ENCODING)},
        ["genres", "states", "embedding"],
        {"windows": {0: "count"}},
    )
    return encoder, head


def has_genre_layer(head: bytes) -> bool:
    names = {tensor.name for tensor in onnx.load_from_string(head).graph.initializer}
    return names.issuperset(_GENRE_LAYER)


def with_genre_layer(head: bytes, weight: Tensor, bias: Tensor) -> bytes:
    model = onnx.load_from_string(head)
    values = dict(zip(_GENRE_LAYER, (weight, bias), strict=True))
    for tensor in model.graph.initializer:
        if tensor.name in values:
            tensor.CopyFrom(numpy_helper.from_array(values[tensor.name].numpy(), tensor.name))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(bias)
    return model.SerializeToString()


def to_onnx(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: list[str],
    free_axes: dict[str, dict[int, str]],
) -> bytes:
    file = io.BytesIO()
    # The tracing exporter writes the LSTM as one operator, and no source paths into the graph.
    with warnings.catch_warnings(action="ignore"):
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
