"""Bi-HybridNet, its ablations and its baselines."""

from functools import partial

from torch import nn

from offline_train.papers import Paper, Trial
from offline_train.systems.inputs import Mel
from offline_train.systems.networks.convolutional import resnet
from offline_train.systems.networks.ecapa import hybrid
from offline_train.systems.networks.sequential import recurrent, resnet_recurrent, transformer
from offline_train.systems.neural import Neural
from offline_train.systems.paper import PaperSystem

SEGMENTS = Mel(
    sample_rate=44_100,
    window_seconds=12,
    step_seconds=6,
    frame=4096,
    hop=1024,
    bands=128,
    frames=512,
    scale="z-score",
)


def _trial(name: str, reported: float, learner: Neural) -> Trial:
    return Trial(PaperSystem(name, SEGMENTS, learner), reported=reported)


_on_resnet = partial(Neural, imagenet=False)

PAPER = Paper(
    title="Music Genre Classification Algorithm Based on Multi-Scale Fusion",
    data="a fifth of FMA small",
    protocol="8:1:1",
    caveat="Its accuracy of 86.92 % stands beside an F1 of 0.612; the two do not fit together.",
    main=(_trial("bi-hybridnet", 0.8692, Neural(partial(hybrid, fusion=True, bilstm=True))),),
    others=(
        _trial("ecapa-tdnn", 0.8265, Neural(partial(hybrid, fusion=False, bilstm=False))),
        _trial("hybridnet", 0.8416, Neural(partial(hybrid, fusion=True, bilstm=False))),
        _trial("ecapa-bilstm", 0.8572, Neural(partial(hybrid, fusion=False, bilstm=True))),
        _trial("lstm", 0.6722, Neural(partial(recurrent, nn.LSTM))),
        _trial("gru", 0.7025, Neural(partial(recurrent, nn.GRU))),
        _trial("bigru", 0.7169, Neural(partial(recurrent, nn.GRU, bidirectional=True))),
        _trial("transformer", 0.7252, Neural(transformer, learning_rate=3e-4)),
        _trial("resnet", 0.7714, _on_resnet(resnet)),
        _trial("resnet-lstm", 0.7925, _on_resnet(partial(resnet_recurrent, nn.LSTM))),
        _trial("resnet-gru", 0.8103, _on_resnet(partial(resnet_recurrent, nn.GRU))),
        _trial(
            "resnet-bigru",
            0.8326,
            _on_resnet(partial(resnet_recurrent, nn.GRU, bidirectional=True)),
        ),
    ),
)
