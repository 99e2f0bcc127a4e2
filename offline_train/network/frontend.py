"""Samples to a level-independent log-mel spectrogram, in operators that ONNX runs quickly."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

SAMPLE_RATE = 16_000
HOP = 250
FRAME = 2 * HOP
FRAMES_PER_SECOND = SAMPLE_RATE // HOP
BANDS = 96
GAIN_SECONDS = 3
MAX_LOG_MEL = 8.0

_TARGET_POWER = 0.15**2  # about the level of the music that musicnn was trained on
_POWER_FLOOR = 1e-10
_ROWS, _COLUMNS = 25, 20  # FRAME = _ROWS × _COLUMNS
_UNIQUE_ROWS = _ROWS // 2 + 1  # real input makes the others mirror images


def with_context(context: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
    """Put `context` before `new` in time (the last axis); also return the next call's context."""
    joined = torch.cat([context, new], -1)
    return joined, joined[..., -int(context.shape[-1]) :]


class MelPower(nn.Module):
    """An exact DFT as one Cooley-Tukey step: two small matrix products in place of a large one."""

    window: Tensor
    row_transform: Tensor
    column_transform: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        rows, columns = torch.arange(_ROWS).double(), torch.arange(_COLUMNS).double()
        angle = -2 * math.pi * rows[:_UNIQUE_ROWS, None] * rows / _ROWS
        row_transform = torch.stack([angle.cos(), angle.sin()], 1).flatten(0, 1)

        bins = rows[:_UNIQUE_ROWS, None] + _ROWS * columns
        angle = -2 * math.pi * bins[..., None] * columns / FRAME
        cos, sin = angle.cos(), angle.sin()
        column_transform = torch.cat([torch.cat([cos, -sin], 2), torch.cat([sin, cos], 2)], 1)

        mirrored = torch.minimum(bins, FRAME - bins).long().flatten()
        filters = melscale_fbanks(
            FRAME // 2 + 1, 0, SAMPLE_RATE / 2, BANDS, SAMPLE_RATE, "slaney", "slaney"
        )[mirrored]
        filters /= torch.bincount(mirrored)[mirrored, None]  # a few bins come out twice

        self.register_buffer("window", torch.hann_window(FRAME)[:, None], persistent=False)
        self.register_buffer("row_transform", row_transform.float(), persistent=False)
        self.register_buffer("column_transform", column_transform.float(), persistent=False)
        self.register_buffer("filters", filters.T.contiguous(), persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        """(batch, (frames + 1) × HOP) to (batch, BANDS, frames)."""
        batch = samples.shape[0]
        hops = samples.reshape(batch, -1, HOP).transpose(1, 2)
        frames = torch.cat([hops[..., :-1], hops[..., 1:]], 1) * self.window
        rows = self.row_transform @ frames.reshape(batch, _ROWS, -1)
        spectrum = self.column_transform @ rows.reshape(batch, _UNIQUE_ROWS, 2 * _COLUMNS, -1)
        real, imaginary = (spectrum * spectrum).split(_COLUMNS, 2)
        return self.filters @ (real + imaginary).reshape(batch, _UNIQUE_ROWS * _COLUMNS, -1)


class LogMel(nn.Module):
    """musicnn's log-mel, with each second scaled by the loudest of the last three.

    That gain looks only backwards, so a second's result never changes and can be cached.
    """

    context_shapes = ((HOP,), (1, GAIN_SECONDS - 1))

    def __init__(self) -> None:
        super().__init__()
        self.mel_power = MelPower()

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
