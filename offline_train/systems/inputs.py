"""What a system reads of a window: a mel spectrogram, or the mean of hand-crafted features."""

import functools
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.data.excerpts import WIDE, Sampling
from offline_train.systems.spectrum import MelPower
from streamgenre.errors import ConfigError
from streamgenre.model.features import DESCRIPTORS, extract_features
from streamgenre.model.graphs import looped, mean_of_heard
from streamgenre.util.arrays import Floats

_RANGE_DB = 80


@dataclass(frozen=True, kw_only=True)
class Mel:
    """A mel spectrogram. Each window is scaled to 0 to 1 below its own peak, or to z-scores."""

    sample_rate: int
    window_seconds: int
    step_seconds: int
    frame: int
    hop: int
    bands: int
    frames: int
    scale: Literal["image", "z-score"]

    sampling: ClassVar[Sampling] = WIDE

    @property
    def input_size(self) -> int:
        return self.window_seconds * self.sample_rate

    @functools.cache  # noqa: B019 (there are few, and they live as long as the program)
    def front_end(self) -> nn.Module:
        return _Spectrogram(self)

    def windows_of(self, seconds: Floats) -> np.ndarray:
        samples = [looped(x, self.window_seconds) for x in _windows(seconds, self)]
        with torch.no_grad():
            images = [self.front_end()(torch.from_numpy(x)[None]) for x in samples]
        return torch.cat(images).half().numpy()


@dataclass(frozen=True, kw_only=True)
class Features:
    """The mean over a window of hand-crafted features."""

    features: tuple[str, ...]
    denoise: bool = False
    sample_rate: int = 22_050
    window_seconds: int = 30
    step_seconds: int = 30

    sampling: ClassVar[Sampling] = WIDE

    def __post_init__(self) -> None:
        if not self.features or not set(self.features) <= set(DESCRIPTORS):
            raise ConfigError(f"features: choose from {', '.join(DESCRIPTORS)}")

    @property
    def input_size(self) -> int:
        return int(self.windows_of(np.zeros((1, self.sample_rate), np.float32)).shape[1])

    def front_end(self) -> nn.Module:
        return nn.Identity()

    def windows_of(self, seconds: Floats) -> np.ndarray:
        measure = functools.partial(extract_features, names=self.features, denoise=self.denoise)
        return np.array(
            [mean_of_heard(measure(x, self.sample_rate)) for x in _windows(seconds, self)]
        )


Inputs = Mel | Features


def _windows(seconds: Floats, inputs: Inputs) -> list[Floats]:
    """Every whole window, or the one that a short track has."""
    length = inputs.window_seconds
    starts = range(0, max(1, len(seconds) - length + 1), inputs.step_seconds)
    return [seconds[start : start + length] for start in starts]


class _Spectrogram(nn.Module):
    def __init__(self, mel: Mel) -> None:
        super().__init__()
        self.mel = mel
        self.power = MelPower(mel.sample_rate, mel.frame, mel.hop, mel.bands)

    def forward(self, samples: Tensor) -> Tensor:
        mel = self.mel
        if mel.scale == "z-score":
            samples = _z_scores(samples, (1,))
        centred = F.pad(samples, (mel.frame // 2, mel.frame))
        power = self.power(centred[:, : (mel.frames - 1) * mel.hop + mel.frame]) + 1e-20
        decibels = 10 * torch.log10(power / power.amax((1, 2), keepdim=True))
        image = (1 + decibels / _RANGE_DB).clamp(min=0)
        return _z_scores(image, (1, 2)) if mel.scale == "z-score" else image


def _z_scores(values: Tensor, axes: tuple[int, ...]) -> Tensor:
    centred = values - values.mean(axes, keepdim=True)
    return centred / ((centred * centred).mean(axes, keepdim=True) + 1e-12).sqrt()
