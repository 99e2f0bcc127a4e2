"""Exports the network to ONNX graphs."""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from offline_train.data.clips import SAMPLE_RATE
from offline_train.systems.streaming.encoder import ENCODING, Encoder
from offline_train.systems.streaming.head import WINDOW_SECONDS, Head
from offline_train.training.export import to_onnx

# A song's start is judged three to six seconds later, when there is enough of both songs.
_JUDGED_STARTS = slice(-6, -2)
_START_OFFSETS = (2.0, 0.0, 0.0)  # for music, since a song's first notes often pass for a noise
_START_CONFIDENCE = 0.05  # of the first two windows, so that the third decides a short file
_LARGE_TENSOR = 12_000


class _Probabilities(nn.Module):
    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, windows: Tensor) -> tuple[Tensor, ...]:
        genres, states, embedding, song_starts = self.head(windows)
        new_song = song_starts[:, _JUDGED_STARTS].amax(1, keepdim=True).sigmoid()
        return genres.softmax(1), _at_start(states, windows).softmax(1), embedding, new_song


def _at_start(states: Tensor, windows: Tensor) -> Tensor:
    """Temper the states' logits in a stream's first three windows, which have little to go on."""
    present = windows[..., -1]
    has_three, has_four = present[:, -3:-2], present[:, -4:-3]
    states = states + (1 - has_four) * torch.tensor(_START_OFFSETS)
    return states * (_START_CONFIDENCE + (1 - _START_CONFIDENCE) * has_three)


def export_encoder(encoder: Encoder) -> bytes:
    return to_onnx(
        encoder,
        {"audio": torch.ones(2, 3 * SAMPLE_RATE), "context": torch.zeros(2, encoder.context_size)},
        ["encodings", "next_context"],
        {"audio": {0: "streams", 1: "samples"}, "context": {0: "streams"}},
    )


def export_head(head: Head) -> bytes:
    return to_onnx(
        _Probabilities(head),
        {"windows": torch.ones(1, WINDOW_SECONDS, ENCODING)},
        ["genres", "states", "embedding", "new_song"],
        {"windows": {0: "count"}},
    )


def with_half_precision_weights(graph: bytes) -> bytes:
    """Store large weights in 16 bits. ONNX Runtime widens them again as it loads."""
    model = onnx.load_from_string(graph)
    for tensor in model.graph.initializer:
        if tensor.name.endswith(".weight") and np.prod(tensor.dims) > _LARGE_TENSOR:
            name, half = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, f"{name}.half"))
            cast = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    return model.SerializeToString()
