"""The feature extractor: two level-independent log-mel spectrograms, one for each backbone."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.data.clips import SAMPLE_RATE
from offline_train.systems.spectrum import MelPower

MUSICNN_BANDS, MUSICNN_FRAMES = 96, 64  # frames in a second
MOBILENET_BANDS, MOBILENET_FRAMES = 104, 96

_MUSICNN_HOP = SAMPLE_RATE // MUSICNN_FRAMES
_MOBILENET_HOP, _MOBILENET_FRAME, _MOBILENET_WINDOW = 160, 480, 400
_GAIN_SECONDS = 3
_TARGET_POWER = 0.15**2  # about the level of the music that the backbones were trained on
_POWER_FLOOR = 1e-10


def with_context(context: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
    """Put `context` before `new` in time (the last axis); also return the next call's context."""
    joined = torch.cat([context, new], -1)
    return joined, joined[..., -int(context.shape[-1]) :]


class FrontEnd(nn.Module):
    """Computes both spectrograms, with each second scaled by the loudest of the last three.

    That gain looks only backwards, so a second's result never changes.
    """

    context_shapes = ((_MUSICNN_HOP,), (1, _GAIN_SECONDS - 1))

    def __init__(self) -> None:
        super().__init__()
        self.musicnn = MelPower(SAMPLE_RATE, 2 * _MUSICNN_HOP, _MUSICNN_HOP, MUSICNN_BANDS)
        margin = (_MOBILENET_FRAME - _MOBILENET_WINDOW) // 2
        window = F.pad(torch.hann_window(_MOBILENET_WINDOW, False), (margin, margin))
        self.mobilenet = MelPower(
            SAMPLE_RATE, _MOBILENET_FRAME, _MOBILENET_HOP, _mobilenet_filters(), window
        )

    def forward(self, audio: Tensor, context: list[Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        """From (streams, whole seconds of samples) to the spectrograms and the next context.

        musicnn's is (streams, bands, frames). MobileNet's is an image for each second.
        """
        streams, seconds = audio.shape[0], audio.reshape(-1, SAMPLE_RATE)
        power = (seconds * seconds).mean(-1).reshape(streams, 1, -1)
        powers, next_powers = with_context(context[1], power)
        gain = _TARGET_POWER / (F.max_pool1d(powers, _GAIN_SECONDS, 1) + _POWER_FLOOR)

        samples, next_tail = with_context(context[0], audio)
        mel = self.musicnn(samples).reshape(streams, MUSICNN_BANDS, -1, MUSICNN_FRAMES)
        mel = torch.log(mel * (1e4 * gain[..., None]) + 1) * (1 / math.log(10))

        # MobileNet halves time five times, so it reads 96 of a second's 100 frames.
        needed = (MOBILENET_FRAMES - 1) * _MOBILENET_HOP + _MOBILENET_FRAME
        images = self.mobilenet(seconds[:, -needed:]) * gain.reshape(-1, 1, 1)
        images = torch.log(images + 1e-5) * 0.2 + 0.9
        return mel.reshape(streams, MUSICNN_BANDS, -1), images[:, None], [next_tail, next_powers]


def _mobilenet_filters() -> Tensor:
    """mn04's mel filters up to 8 kHz, with its pre-emphasis, moved to our rate and our bins.

    It was trained at 32 kHz, on 128 triangles up to 15 kHz over an FFT of 1024 samples.
    """
    hertz = np.arange(257) * 32_000 / 1024
    position = np.log1p(hertz / 700) / np.log1p(15_000 / 700) * 129
    triangles = (1 - np.abs(position[:, None] - np.arange(1, MOBILENET_BANDS + 1))).clip(min=0)
    emphasis = np.abs(1 - 0.97 * np.exp(-2j * np.pi * hertz / 32_000)) ** 2
    our_bins = np.arange(_MOBILENET_FRAME // 2 + 1)[:, None]
    interpolation = (1 - np.abs(our_bins - hertz * _MOBILENET_FRAME / SAMPLE_RATE)).clip(min=0)
    # A window of half as many samples gives a quarter of the power.
    return torch.tensor(4 * interpolation @ (triangles * emphasis[:, None]), dtype=torch.float32)


def zero_context(module: nn.Module, like: Tensor) -> list[Tensor]:
    """The context of streams that have just started, one for each row of `like`."""
    shapes: tuple[tuple[int, ...], ...] = module.context_shapes  # type: ignore[assignment]
    return [like.new_zeros(like.shape[0], *shape) for shape in shapes]
