"""ZFNet, ResNeXt and FGLGO, and their baselines."""

from dataclasses import replace
from functools import partial

from torch import nn

from offline_train.papers import Paper, Trial
from offline_train.systems.classic import Svm
from offline_train.systems.inputs import Features, Mel
from offline_train.systems.networks.convolutional import broadcast_cnn, zfnet_resnext
from offline_train.systems.networks.sequential import prcnn, recurrent
from offline_train.systems.neural import Neural
from offline_train.systems.paper import PaperSystem

SPECTROGRAM = Mel(
    sample_rate=22_050,
    window_seconds=30,
    step_seconds=30,
    frame=2048,
    hop=1024,
    bands=128,
    frames=646,
    scale="image",
)
DESCRIPTORS = Features(features=("crest", "entropy", "flux", "pitch", "harmonic_ratio"))
ZFNET = Neural(zfnet_resnext, learning_rate=3e-4)


def _trial(name: str, reported: float | None, learner: Neural) -> Trial:
    return Trial(PaperSystem(name, SPECTROGRAM, learner), "pitch+stretch+noise", reported)


PAPER = Paper(
    title="Deep neural networks and fractional grey lag Goose optimization for music genre "
    "identification",
    data="ISMIR2004",
    protocol="8:1:1",
    caveat="Its abstract says 95.4 % for the same data. On Extended Ballroom it reports 91.8 %.",
    main=(_trial("zfnet-resnext-fglgo", 0.927, replace(ZFNET, fglgo=True)),),
    others=(
        _trial("zfnet-resnext", None, ZFNET),
        _trial("broadcast-cnn", 0.836, Neural(broadcast_cnn, batch_size=8, learning_rate=3e-3)),
        _trial("prcnn", 0.874, Neural(prcnn)),
        _trial("bilstm", 0.907, Neural(partial(recurrent, nn.LSTM, bidirectional=True))),
        _trial(
            "birnn", 0.863, Neural(partial(recurrent, nn.GRU, bidirectional=True, attention=True))
        ),
        Trial(PaperSystem("descriptor-svm", DESCRIPTORS, Svm())),
    ),
)
