"""Networks that treat a spectrogram as an image."""

from itertools import pairwise
from typing import Any

import timm
from torch import nn

from offline_train.systems.networks.parts import (
    Apply,
    Classifier,
    ColourImage,
    Parallel,
    Shape,
    convolution,
    from_timm,
    grey_image,
)

_MEAN = Apply(lambda maps: maps.mean((2, 3)))


def densenet(depth: int, shape: Shape) -> Classifier:
    body: Any = from_timm(f"densenet{depth}.tv_in1k", shape)
    return Classifier(ColourImage(), body, width=body.num_features, shape=shape)


def plain_cnn(shape: Shape) -> Classifier:
    widths = (16, 32, 64, 128, 256)
    blocks = [x for pair in pairwise(widths) for x in (convolution(*pair, 3), nn.MaxPool2d(2))]
    stem = convolution(1, widths[0], 5, stride=2)
    return Classifier(grey_image(), stem, *blocks, _MEAN, width=widths[-1], shape=shape)


def resnet_maps(shape: Shape) -> nn.Module:
    """ResNet-18, to (batch, 512, time steps)."""
    body = from_timm("resnet18.a1_in1k", shape, in_chans=1, global_pool="")
    return nn.Sequential(grey_image(), body, Apply(lambda maps: maps.mean(2)))


def resnet(shape: Shape) -> Classifier:
    return Classifier(
        resnet_maps(shape), Apply(lambda steps: steps.mean(2)), width=512, shape=shape
    )


def zfnet_resnext(shape: Shape) -> Classifier:
    """ZFNet's five convolutions, with ResNeXt-50 (32 × 4d) in place of its dense layers."""
    zfnet = nn.Sequential(
        convolution(3, 96, 7, stride=2),
        nn.MaxPool2d(3, 2),
        convolution(96, 256, 5, stride=2),
        nn.MaxPool2d(3, 2),
        convolution(256, 384, 3),
        convolution(384, 384, 3),
        convolution(384, 256, 3),
    )
    resnext: Any = timm.create_model("resnext50_32x4d", num_classes=0)
    resnext.conv1 = nn.Conv2d(256, 64, 1, bias=False)  # ZFNet has done the stem's work
    resnext.maxpool = nn.Identity()
    return Classifier(ColourImage(), zfnet, resnext, width=resnext.num_features, shape=shape)


def broadcast_cnn(shape: Shape) -> Classifier:
    """After Liu and others (2021): three inception blocks, each of which sees all before it."""
    width = 32

    def inception(inputs: int) -> nn.Module:
        branches = [
            nn.Identity(),
            convolution(inputs, width, 1),
            nn.Sequential(convolution(inputs, width, 1), convolution(width, width, 3)),
            nn.Sequential(convolution(inputs, width, 1), convolution(width, width, 5)),
            nn.Sequential(nn.MaxPool2d(3, 1, 1), convolution(inputs, width, 1)),
        ]
        return Parallel(branches)

    stem = (grey_image(), convolution(1, width, 3), nn.MaxPool2d((1, 4)))
    blocks = [inception((1 + 4 * n) * width) for n in range(3)]
    return Classifier(
        *stem, *blocks, convolution(13 * width, width, 1), _MEAN, width=width, shape=shape
    )
