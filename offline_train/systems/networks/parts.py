"""Parts that several networks share."""

from collections.abc import Callable
from typing import NamedTuple

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional as F

from streamgenre.errors import ModelError

IMAGE_SIZE = 224


class Shape(NamedTuple):
    bands: int
    classes: int
    imagenet: bool = False


class Classifier(nn.Module):
    """Layers that give `width` values for each window, then one linear layer."""

    def __init__(self, *layers: nn.Module, width: int, shape: Shape, dropout: float = 0.2) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers, nn.Dropout(dropout))
        self.last = nn.Linear(width, shape.classes)

    def forward(self, windows: Tensor) -> Tensor:
        return self.last(self.body(windows))


class Apply(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, values: Tensor) -> Tensor:
        return self.function(values)


class Parallel(nn.ModuleList):
    """Branches on one input, joined along the channels."""

    def forward(self, values: Tensor) -> Tensor:
        return torch.cat([branch(values) for branch in self], 1)


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)  # type: ignore[no-untyped-call]


class ColourImage(nn.Module):
    """A spectrogram in the range 0 to 1, as the image that an ImageNet network expects."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(IMAGENET_DEFAULT_MEAN)[:, None, None])
        self.register_buffer("deviation", torch.tensor(IMAGENET_DEFAULT_STD)[:, None, None])

    def forward(self, windows: Tensor) -> Tensor:
        grey = F.interpolate(windows[:, None], (IMAGE_SIZE, IMAGE_SIZE), mode="bilinear")
        return channels_last((grey - self.mean) / self.deviation)


def grey_image() -> nn.Module:
    return Apply(lambda windows: channels_last(windows[:, None]))


def channels_last(images: Tensor) -> Tensor:
    """Puts the channels last in memory, where convolutions train faster."""
    return (
        images if torch.onnx.is_in_onnx_export() else images.to(memory_format=torch.channels_last)
    )


def convolution(
    inputs: int, outputs: int, kernel: int | tuple[int, int], stride: int = 1
) -> nn.Module:
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (rows // 2, columns // 2), bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def from_timm(name: str, shape: Shape, **options: int | str) -> nn.Module:
    """A timm network without its classifier. ImageNet weights come from huggingface.co."""
    try:
        return timm.create_model(name, shape.imagenet, num_classes=0, **options)
    except Exception as error:  # the hub's errors share no base class
        cause = str(error).partition("\n")[0]
        raise ModelError(f"cannot get the ImageNet weights of {name}: {cause}") from None
