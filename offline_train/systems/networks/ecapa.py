"""ECAPA-TDNN (Desplanques and others, 2020), and what Bi-HybridNet adds to it."""

import torch
from torch import Tensor, nn

from offline_train.systems.networks.parts import Apply, Classifier, Residual, Shape
from offline_train.systems.networks.sequential import Recurrent

_WIDTH, _BOTTLENECK, _EMBEDDING = 512, 128, 192
_DILATIONS = (2, 3, 4)
_RES2_GROUPS = 8
_FUSION_DEPTH = 6
_FUSION_KERNELS = ((1,), (1, 3), (3,), (1, 3, 3))  # a branch for each group of channels


def hybrid(shape: Shape, *, fusion: bool, bilstm: bool) -> Classifier:
    """Bi-HybridNet, or HybridNet with `fusion` alone, or ECAPA-TDNN with neither option."""
    middle = _deep_fusion if fusion else _Res2
    blocks = [
        Residual(
            _tdnn(_WIDTH, _WIDTH, 1), middle(n), _tdnn(_WIDTH, _WIDTH, 1), _SqueezeExcitation()
        )
        for n in _DILATIONS
    ]
    if bilstm:
        blocks[-1] = Residual(*blocks[-1], Recurrent(nn.LSTM, _WIDTH, bidirectional=True))
    joined = len(blocks) * _WIDTH
    return Classifier(
        _tdnn(shape.bands, _WIDTH, 5),
        _ConcatenatedBlocks(blocks),
        nn.Conv1d(joined, joined, 1),
        nn.ReLU(inplace=True),
        _AttentiveStatistics(joined),
        nn.BatchNorm1d(2 * joined),
        nn.Linear(2 * joined, _EMBEDDING),
        nn.BatchNorm1d(_EMBEDDING),
        width=_EMBEDDING,
        shape=shape,
    )


def _tdnn(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Module:
    layer = nn.Conv1d(inputs, outputs, kernel, dilation=dilation, padding=dilation * (kernel // 2))
    return nn.Sequential(layer, nn.ReLU(inplace=True), nn.BatchNorm1d(outputs))


class _Res2(nn.ModuleList):
    """A Res2 convolution: each group of channels also gets the result of the one before."""

    def __init__(self, dilation: int) -> None:
        width = _WIDTH // _RES2_GROUPS
        super().__init__(_tdnn(width, width, 3, dilation) for _ in range(_RES2_GROUPS - 1))

    def forward(self, steps: Tensor) -> Tensor:
        results = list(steps.chunk(_RES2_GROUPS, 1))
        for n, layer in enumerate(self, 1):
            results[n] = layer(results[n] + results[n - 1] if n > 1 else results[n])
        return torch.cat(results, 1)


class _Fusion(nn.ModuleList):
    """Multi-scale fusion: each group of channels has its own mix of 1 × 1 and 1 × 3 kernels."""

    def __init__(self, dilation: int) -> None:
        width = _WIDTH // len(_FUSION_KERNELS)
        super().__init__(
            nn.Sequential(*(_tdnn(width, width, kernel, dilation) for kernel in kernels))
            for kernels in _FUSION_KERNELS
        )

    def forward(self, steps: Tensor) -> Tensor:
        groups = steps.chunk(len(self), 1)
        return torch.cat([branch(x) for branch, x in zip(self, groups, strict=True)], 1)


def _deep_fusion(dilation: int) -> nn.Module:
    damped = Apply(lambda steps: steps / _FUSION_DEPTH)  # so that six in a row train as one does
    return nn.Sequential(*(Residual(_Fusion(dilation), damped) for _ in range(_FUSION_DEPTH)))


class _SqueezeExcitation(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Linear(_WIDTH, _BOTTLENECK), nn.ReLU(), nn.Linear(_BOTTLENECK, _WIDTH), nn.Sigmoid()
        )

    def forward(self, steps: Tensor) -> Tensor:
        return steps * self.gate(steps.mean(2))[..., None]


class _ConcatenatedBlocks(nn.ModuleList):
    def forward(self, steps: Tensor) -> Tensor:
        return torch.cat([steps := block(steps) for block in self], 1)


class _AttentiveStatistics(nn.Module):
    """Attentive statistics pooling: each channel's weighted mean and standard deviation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = nn.Conv1d(width, _BOTTLENECK, 1)
        self.whole = nn.Linear(2 * width, _BOTTLENECK, bias=False)
        self.score = nn.Conv1d(_BOTTLENECK, width, 1)

    def forward(self, steps: Tensor) -> Tensor:
        plain = _statistics(steps.mean(2), (steps * steps).mean(2))
        hidden = torch.tanh(self.local(steps) + self.whole(plain)[..., None])
        weighted = steps * self.score(hidden).softmax(2)
        return _statistics(weighted.sum(2), (weighted * steps).sum(2))


def _statistics(mean: Tensor, mean_square: Tensor) -> Tensor:
    return torch.cat([mean, (mean_square - mean * mean).clamp(min=1e-5).sqrt()], 1)
