from dataclasses import replace

from torch import nn

from offline_train.papers import Paper, Trial
from offline_train.systems.classic import Svm
from offline_train.systems.inputs import Features
from offline_train.systems.networks.parts import Classifier, Shape
from offline_train.systems.neural import Neural
from offline_train.systems.system import System

_TIME = ("pitch", "energy", "harmonicity", "zero_crossings")
_SPECTRUM = ("tonality", "power_centroid", "bark_centroid", "mfcc20", "chroma", "contrast")
EVERYTHING = Features(features=_TIME + _SPECTRUM)


def mlp(shape: Shape) -> Classifier:
    scaler = nn.BatchNorm1d(shape.bands, affine=False, momentum=None)
    return Classifier(
        scaler, nn.Linear(shape.bands, 256), nn.ReLU(), width=256, shape=shape, dropout=0.5
    )


MLP = Neural(mlp, epochs=20, batch_size=40, learning_rate=1e-2, weight_decay=0)

PAPER = Paper(
    title="Exploring Music Genre Classification: Algorithm Analysis and Deployment Architecture",
    data="GTZAN",
    protocol="80:20",
    caveat="It states a test set of 200 clips, but its figure is over 900 clips of nine genres.",
    main=(
        Trial(System("mlp", Features(features=("mfcc20",)), MLP), reported=0.80),
        Trial(System("svm", EVERYTHING, Svm())),
    ),
    others=(Trial(System("denoised-svm", replace(EVERYTHING, denoise=True), Svm())),),
)
