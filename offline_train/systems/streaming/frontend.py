"""Samples to a level-independent log-mel spectrogram, in operators that ONNX runs quickly."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.systems.spectrum import MelPower

SAMPLE_RATE = 16_000
HOP = 250
FRAME = 2 * HOP
FRAMES_PER_SECOND = SAMPLE_RATE // HOP
BANDS = 96
GAIN_SECONDS = 3
MAX_LOG_MEL = 8.0

_TARGET_POWER = 0.15**2  # about the level of the music that musicnn was trained on
_POWER_FLOOR = 1e-10


def with_context(context: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
    """Put `context` before `new` in time (the last axis); also return the next call's context."""
    joined = torch.cat([context, new], -1)
    return joined, joined[..., -int(context.shape[-1]) :]


class LogMel(nn.Module):
    """musicnn's log-mel, with each second scaled by the loudest of the last three.

    That gain looks only backwards, so a second's result never changes and can be cached.
    """

    context_shapes = ((HOP,), (1, GAIN_SECONDS - 1))

    def __init__(self) -> None:
        super().__init__()
        self.mel_power = MelPower(SAMPLE_RATE, FRAME, HOP, BANDS)

    def forward(self, audio: Tensor, tail: Tensor, powers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(batch, seconds × SAMPLE_RATE) to (batch, BANDS, frames), and the two next contexts."""
        batch = audio.shape[0]
        power = (audio * audio).reshape(batch, 1, -1, SAMPLE_RATE).mean(-1)
        powers, next_powers = with_context(powers, power)
        loudest = F.max_pool1d(powers, GAIN_SECONDS, 1)
        gain = 1e4 * _TARGET_POWER / (loudest + _POWER_FLOOR)
        samples, next_tail = with_context(tail, audio)
        mel = self.mel_power(samples).reshape(batch, BANDS, -1, FRAMES_PER_SECOND)
        log_mel = torch.log(mel * gain[..., None] + 1) * (1 / math.log(10))
        return log_mel.reshape(batch, BANDS, -1), next_tail, next_powers

    def from_start(self, audio: Tensor) -> Tensor:
        """The spectrogram of audio that nothing came before."""
        contexts = (audio.new_zeros(len(audio), *shape) for shape in self.context_shapes)
        return self.forward(audio, *contexts)[0]
