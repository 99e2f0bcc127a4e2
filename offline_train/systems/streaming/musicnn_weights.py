"""Prunes musicnn's published weights and copies them into our backbone."""

from itertools import pairwise
from pathlib import Path

import onnx
import torch
from onnx.numpy_helper import to_array
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.systems.streaming import musicnn

FILE = "MSD_musicnn.onnx"

_EPSILON = 1e-3
_USUAL_LOG_MEL = 1.6
# The graph lists its first convolutions as 32, 64 and 128 frames, then 38 and 67 bands. Its
# features stand in this order, and our banks take these of them.
_FEATURE_ORDER = (3, 4, 2, 1, 0)
_BANK_SOURCES = ((0,), (1,), (2, 3), (4,))


class _Weights:
    """The graph's constants, by operator and in the graph's order."""

    def __init__(self, path: Path) -> None:
        self._graph = onnx.load(path).graph
        values = {tensor.name: torch.tensor(to_array(tensor)) for tensor in self._graph.initializer}
        # Denormal numbers make a CPU many times slower.
        self._values = {name: value * (value.abs() > 1e-12) for name, value in values.items()}
        self.convs = self.of("Conv")
        self.norms = []
        for gamma, beta, mean, variance in self.of("BatchNormalization"):
            scale = gamma / (variance + _EPSILON).sqrt()
            self.norms.append((scale, beta - mean * scale))

    def of(self, operator: str) -> list[list[Tensor]]:
        nodes = (node for node in self._graph.node if node.op_type == operator)
        found = (
            [self._values[name] for name in node.input if name in self._values] for node in nodes
        )
        return [constants for constants in found if constants]


@torch.no_grad()
def load_musicnn(folder: Path, banks: musicnn.FilterBanks, middle: musicnn.Middle) -> None:
    weights = _Weights(folder / FILE)
    kept, constants = _load_banks(weights, banks)

    kernels = [weights.convs[5 + index][0][:, 0].transpose(1, 2) for index in range(3)]
    biases = [weights.convs[5 + index][1] for index in range(3)]
    scales, shifts = ([weights.norms[6 + index][part] for index in range(3)] for part in (0, 1))
    order, live, dead_outputs = _middle_channels(weights)
    biases[0] = biases[0] + kernels[0].sum(2) @ constants
    biases[1] = biases[1] + kernels[1].sum(2) @ dead_outputs
    shifts[1] = shifts[1] + dead_outputs
    for index, (inputs, outputs) in enumerate(pairwise((kept, live, order, order))):
        kernel = kernels[index][outputs][:, inputs]
        _load(middle.layers[index], weight=kernel, bias=biases[index][outputs])
        _load(middle.norms[index], scale=scales[index][outputs], shift=shifts[index][outputs])


@torch.no_grad()
def musicnn_tagger(folder: Path) -> nn.Module:
    """musicnn's last two layers, from our backbone's features to the logits of its 50 tags."""
    weights = _Weights(folder / FILE)
    kept, constants = _load_banks(weights, musicnn.FilterBanks(1))
    order, live, dead_outputs = _middle_channels(weights)
    first, width = len(constants), len(order)
    channels = torch.cat([kept, first + live, first + width + order, first + 2 * width + order])
    # It interleaves each channel's maximum and mean.
    places = torch.cat([2 * channels, 2 * channels + 1])
    pruned = F.pad(torch.cat([constants, dead_outputs]), (0, 2 * width)).repeat_interleave(2)

    (scale,), (hidden_scale,) = weights.of("Mul")[-2:]
    (shift,), (bias,), (hidden_shift,), (last_bias,) = weights.of("Add")[-4:]
    (dense,), (last,) = weights.of("MatMul")
    hidden, tags = nn.Linear(len(places), len(bias)), nn.Linear(*last.shape)
    _load(hidden, weight=(dense.T * scale)[:, places], bias=(pruned * scale + shift) @ dense + bias)
    _load(tags, weight=last.T * hidden_scale, bias=hidden_shift @ last + last_bias)
    return nn.Sequential(hidden, nn.ReLU(), tags).requires_grad_(False)


def _middle_channels(weights: _Weights) -> tuple[Tensor, Tensor, Tensor]:
    """The first middle layer's channels by strength, those kept, and the others' usual outputs.

    The residual sums tie the layers' channels together, so all are sorted as the first is.
    """
    (kernel, bias), (scale, shift) = weights.convs[5], weights.norms[6]
    order = (kernel.flatten(1).norm(dim=1) * scale.abs()).argsort(descending=True)
    live = order[: musicnn.MIDDLE_CHANNELS[0]]
    return order, live, (F.relu(bias) * scale + shift).index_fill(0, live, 0)


def _load_banks(weights: _Weights, banks: musicnn.FilterBanks) -> tuple[Tensor, Tensor]:
    """Keep the strongest filters. Return their places, and the usual outputs of the others."""
    gain, offset = weights.norms[0]
    kernels = [weights.convs[index][0][:, 0].transpose(1, 2) for index in _FEATURE_ORDER]
    sums = torch.cat([kernel.sum((1, 2)) for kernel in kernels])
    biases = torch.cat([weights.convs[index][1] for index in _FEATURE_ORDER]) + offset * sums
    scales, shifts = (
        torch.cat([weights.norms[1 + index][part] for index in _FEATURE_ORDER]) for part in (0, 1)
    )
    strengths = torch.cat([kernel.flatten(1).norm(dim=1) for kernel in kernels]) * scales.abs()
    places = torch.arange(len(scales)).split([len(kernel) for kernel in kernels])
    signs = torch.where(scales < 0, -1.0, 1.0)

    kept = []
    for bank, sources, (filters, _, frames, _) in zip(
        banks.banks, _BANK_SOURCES, musicnn.BANKS, strict=True
    ):
        candidates = torch.cat([places[source] for source in sources])
        best = strengths[candidates].topk(filters).indices
        kernel = torch.cat([_shortened(kernels[source], frames) for source in sources])[best]
        chosen = candidates[best]
        _load(bank, weight=kernel * gain * signs[chosen, None, None], bias=(biases * signs)[chosen])
        kept.append(chosen)
    chosen = torch.cat(kept)
    banks.signs.copy_(signs[chosen, None])
    _load(banks.norm, scale=scales[chosen], shift=shifts[chosen])
    constants = F.relu(biases + gain * sums * _USUAL_LOG_MEL) * scales + shifts
    return chosen, constants.index_fill(0, chosen, 0)


def _shortened(kernel: Tensor, frames: int) -> Tensor:
    """The middle of a temporal kernel, with each cut tail's sum spread over that end."""
    cut = (kernel.shape[-1] - frames) // 2
    if not cut:
        return kernel
    middle, edge = kernel[..., cut:-cut].clone(), frames // 8
    middle[..., :edge] += kernel[..., :cut].sum(-1, keepdim=True) / edge
    middle[..., -edge:] += kernel[..., -cut:].sum(-1, keepdim=True) / edge
    return middle


def _load(module: nn.Module, **values: Tensor) -> None:
    for name, value in values.items():
        parameter = module.get_parameter(name)
        parameter.copy_(value.reshape(parameter.shape))
