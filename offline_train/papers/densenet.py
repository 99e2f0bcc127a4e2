"""DenseNet with data augmentation, and its baselines."""

from dataclasses import replace
from functools import partial

from torch import nn

from offline_train.papers import Paper, Trial
from offline_train.systems.inputs import Mel
from offline_train.systems.networks.convolutional import densenet, plain_cnn
from offline_train.systems.networks.sequential import recurrent
from offline_train.systems.neural import Neural
from offline_train.systems.paper import PaperSystem

LOW = Mel(
    sample_rate=16_000,
    window_seconds=30,
    step_seconds=30,
    frame=4096,
    hop=2048,
    bands=230,
    frames=230,
    scale="image",
)
HIGH = replace(LOW, sample_rate=44_100, bands=646, frames=646)


def _system(name: str, learner: Neural) -> PaperSystem:
    return PaperSystem(name, LOW, learner, {"S4fH": HIGH})


D121, D169, D201 = (
    _system(
        f"densenet{depth}", Neural(partial(densenet, depth), learning_rate=5e-4, imagenet=False)
    )
    for depth in (121, 169, 201)
)

PAPER = Paper(
    title="Music Genre Classification Using DenseNet and Data Augmentation",
    data="FMA small",
    protocol="1+9",
    caveat="Its figures for augmented sets come from a leaky split, which --leaky-split repeats.",
    main=(Trial(D121, "S4fL", 0.9897),),
    others=(
        *(Trial(D169, augment) for augment in ("S1", "S2", "S3e", "S3s", "S4fL", "S4fH")),
        Trial(D169, "S5s", 0.9527),
        Trial(D121, "S5s", 0.9467),
        Trial(D121, "S5t", 0.9435),
        Trial(D201, "S4fL"),
        Trial(_system("cnn", Neural(plain_cnn, learning_rate=2e-3)), "S4fL"),
        Trial(_system("image-gru", Neural(partial(recurrent, nn.GRU))), "S4fL"),
    ),
)
