"""The backbone that has the shape of musicnn (Pons and Serra, 2019), pruned.

Only 60 of musicnn's 561 first filters matter, and 20 of the next layer's 64: weight decay has
shrunk the rest to nothing.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.systems.streaming.frontend import MUSICNN_BANDS, MUSICNN_FRAMES

# (filters, bands, frames, band stride): two timbral banks, then two temporal ones.
BANKS = ((22, 38, 7, 1), (14, 67, 7, 1), (8, 1, 64, 2), (16, 1, 32, 2))
FILTERS = sum(bank[0] for bank in BANKS)
MEL_CONTEXT = 63
MIDDLE_CHANNELS = (20, 64, 64)
CHANNELS = FILTERS + sum(MIDDLE_CHANNELS)
FEATURES = 2 * CHANNELS
STRIDE = 2  # the filter banks are the costly part, so the network runs them on every other frame

_WIDTH = 7


class ScaleShift(nn.Module):
    """What a batch normalisation comes to once it is trained."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(channels, 1))
        self.shift = nn.Parameter(torch.zeros(channels, 1))

    def forward(self, features: Tensor) -> Tensor:
        return features * self.scale + self.shift


class FilterBanks(nn.Module):
    """Each filter's strongest response over frequency, on every `stride`-th frame."""

    signs: Tensor

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.banks = nn.ModuleList(
            nn.Conv2d(1, filters, (bands, frames), (band_stride, stride))
            for filters, bands, frames, band_stride in BANKS
        )
        # musicnn scales before it takes the maximum, so a negative scale wants the minimum.
        self.register_buffer("signs", torch.ones(FILTERS, 1))
        self.norm = ScaleShift(FILTERS)

    def forward(self, mel: Tensor) -> Tensor:
        """(batch, bands, MEL_CONTEXT + frames) to (batch, FILTERS, frames / stride)."""
        image = mel[:, None]
        peaks = []
        for bank, (_, bands, frames, band_stride) in zip(self.banks, BANKS, strict=True):
            # Centre every bank on the same frame as the longest.
            before = MEL_CONTEXT // 2 - (frames - 1) // 2
            after = MEL_CONTEXT - (frames - 1) - before
            responses = bank(image[..., before : -after or None])
            positions = (MUSICNN_BANDS - bands) // band_stride + 1
            peaks.append(F.max_pool2d(responses, (positions, 1)))
        return self.norm(F.relu(torch.cat(peaks, 1).flatten(2) * self.signs))


class Middle(nn.Module):
    """Three residual layers over time. A second's features are each channel's maximum and mean."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.context = len(MIDDLE_CHANNELS) * (_WIDTH - 1) // stride + stride - 1
        sizes = pairwise((FILTERS, *MIDDLE_CHANNELS))
        self.layers = nn.ModuleList(nn.Conv1d(inputs, outputs, _WIDTH) for inputs, outputs in sizes)
        self.norms = nn.ModuleList(map(ScaleShift, MIDDLE_CHANNELS))

    def forward(self, peaks: Tensor) -> Tensor:
        """(batch, FILTERS, context + frames / stride) to (batch, FEATURES, seconds)."""
        if self.stride == 2:
            # These layers cost little, and lose accuracy at half rate: fill the skipped frames in.
            between = (peaks[..., :-1] + peaks[..., 1:]) * 0.5
            peaks = torch.stack([between, peaks[..., 1:]], 3).flatten(2)
        half = _WIDTH // 2
        first = self.norms[0](F.relu(self.layers[0](peaks)))
        missing = MIDDLE_CHANNELS[1] - MIDDLE_CHANNELS[0]
        second = self.norms[1](F.relu(self.layers[1](first)))
        shared, own = second.split([MIDDLE_CHANNELS[0], missing], 1)
        second = torch.cat([shared + first[..., half:-half], own], 1)
        third = self.norms[2](F.relu(self.layers[2](second))) + second[..., half:-half]
        outputs = zip((peaks, first, second, third), range(3 * half, -1, -half), strict=True)
        channels = torch.cat([output[..., edge : -edge or None] for output, edge in outputs], 1)
        seconds = channels.reshape(channels.shape[0], CHANNELS, -1, MUSICNN_FRAMES)
        return torch.cat([F.max_pool1d(channels, MUSICNN_FRAMES), seconds.mean(3)], 1)
