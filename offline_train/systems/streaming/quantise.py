"""An encoder for CPUs, whose two timbral banks run in 8 bits. They are its costliest layers.

Integer kernels are slow on one input channel. So the spectrogram is cut into tiles of 8 bands
by 2 frames that count as channels, and each filter is repeated for the 8 shifts within a tile.
"""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from offline_train.systems.streaming.backbones import Backbones
from offline_train.systems.streaming.frontend import MUSICNN_BANDS as BANDS
from offline_train.systems.streaming.frontend import zero_context
from offline_train.systems.streaming.musicnn import STRIDE

_TIMBRAL_BANKS = (0, 1)
_TILE = 8
_INPUT_STEP = 6 / 255  # no levelled audio reaches a log-mel of 6
_MAX_WEIGHT = 63  # without VNNI, a CPU sums pairs of products in 16 bits
_MARGIN = 0.15


class _Builder:
    def __init__(self, graph: onnx.GraphProto, prefix: str) -> None:
        self._graph, self._prefix = graph, prefix
        self.nodes: list[onnx.NodeProto] = []

    def add(
        self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: list[int] | int
    ) -> str:
        output = f"{self._prefix}/{len(self.nodes)}"
        names = [x if isinstance(x, str) else f"{output}/{n}" for n, x in enumerate(inputs)]
        for name, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        self.nodes.append(
            helper.make_node(operator, names, [output], output, None, None, None, **attributes)
        )
        return output


@torch.no_grad()
def quantised(encoder: bytes, backbones: Backbones, audio: Tensor) -> bytes:
    """`audio` is a batch of usual inputs, which show each filter's range."""
    mel = backbones.front_end(audio, zero_context(backbones.front_end, audio))[0]
    model = onnx.load_from_string(encoder)
    graph = model.graph
    for index in _TIMBRAL_BANKS:
        nodes = list(graph.node)
        conv = next(node for node in nodes if f"backbones.banks.banks.{index}.weight" in node.input)
        pool = next(node for node in nodes if conv.output[0] in node.input)
        bank = backbones.banks.banks[index]
        assert isinstance(bank, nn.Conv2d)
        builder = _Builder(graph, f"int8/{index}")
        _add_bank(builder, conv.input[0], bank, mel)
        builder.nodes[-1].output[0] = pool.output[0]
        place = nodes.index(conv)
        kept = [node for node in nodes[place:] if node not in (conv, pool)]
        del graph.node[place:]
        graph.node.extend(builder.nodes + kept)
        for tensor in [x for x in graph.initializer if x.name in conv.input]:
            graph.initializer.remove(tensor)
    return model.SerializeToString()


def _add_bank(builder: _Builder, image: str, bank: nn.Conv2d, mel: Tensor) -> None:
    assert bank.bias is not None
    # Only a filter's peaks go on, so its 256 output steps need cover only their range.
    peaks = bank(mel[:, None]).amax(2).transpose(0, 1).flatten(1).numpy()
    lowest, span = peaks.min(1), np.ptp(peaks, axis=1) + 1e-3
    lowest, output_step = lowest - _MARGIN * span, (1 + 2 * _MARGIN) * span / 255

    exact = bank.weight.numpy()[:, 0]
    weight_step = np.abs(exact).max((1, 2)) / _MAX_WEIGHT
    weights = _rounded(exact / weight_step[:, None, None])
    bias = np.round((bank.bias.numpy() - lowest) / (weight_step * _INPUT_STEP)).astype(np.int32)

    zero, input_step, one = np.uint8(0), np.float32(_INPUT_STEP), np.float32(1)
    tiles = builder.add("QuantizeLinear", image, input_step, zero)
    tiles = builder.add("Reshape", tiles, np.array([0, BANDS // _TILE, _TILE, -1, STRIDE]))
    tiles = builder.add("Transpose", tiles, perm=[0, 3, 1, 2, 4])
    tiles = builder.add("Reshape", tiles, np.array([0, 0, 0, -1]))
    tiles = builder.add("Transpose", tiles, perm=[0, 3, 1, 2])

    filters, bands, _ = weights.shape
    whole_tiles, rest = divmod(BANDS - bands + 1, _TILE)
    parts = []
    for first_tile, positions, shifts in ((0, whole_tiles, _TILE), (whole_tiles, 1, rest)):
        kernel = _tiled(weights, shifts)
        ends = np.array([[first_tile], [first_tile + positions - 1 + kernel.shape[3]], [3]])
        scales = np.repeat(weight_step / output_step, shifts).astype(np.float32)
        inputs = (builder.add("Slice", tiles, *ends), input_step, zero)
        weighting = (kernel, scales, np.zeros(len(kernel), np.int8))
        part = builder.add("QLinearConv", *inputs, *weighting, one, zero, np.repeat(bias, shifts))
        part = builder.add("MaxPool", part, kernel_shape=[1, positions])
        part = builder.add("DequantizeLinear", part, one, zero)
        parts.append(builder.add("Reshape", part, np.array([0, filters, shifts, -1])))
    result = builder.add("ReduceMax", builder.add("Concat", *parts, axis=2), axes=[2])
    result = builder.add("Mul", result, output_step.astype(np.float32)[:, None, None])
    builder.add("Add", result, lowest.astype(np.float32)[:, None, None])


def _rounded(weights: np.ndarray) -> np.ndarray:
    """Each error is carried to the next frame's weight. Spectra change slowly, so errors cancel."""
    running = np.round(weights.reshape(len(weights), -1).astype(float).cumsum(1))
    return np.diff(running, prepend=0).reshape(weights.shape).astype(np.int8)


def _tiled(weights: np.ndarray, shifts: int) -> np.ndarray:
    """(filters, bands, frames) to (filters × shifts, a tile's cells, tiles of time, of bands)."""
    filters, bands, frames = weights.shape
    high, long = -(-(bands + shifts - 1) // _TILE), -(-frames // STRIDE)
    shifted = np.zeros((filters, shifts, high * _TILE, long * STRIDE), np.int8)
    for shift in range(shifts):
        shifted[:, shift, shift : shift + bands, :frames] = weights
    cut = shifted.reshape(filters * shifts, high, _TILE, long, STRIDE)
    return cut.transpose(0, 2, 4, 3, 1).reshape(filters * shifts, _TILE * STRIDE, long, high)
