"""An MLP and an SVM on hand-crafted features."""

from dataclasses import replace

from offline_train.papers import Paper, Trial
from offline_train.systems.classic import Svm
from offline_train.systems.inputs import Features
from offline_train.systems.networks.sequential import mlp
from offline_train.systems.neural import Neural
from offline_train.systems.paper import PaperSystem

_TIME = ("pitch", "energy", "harmonicity", "zero_crossings")
_SPECTRUM = ("tonality", "power_centroid", "bark_centroid", "mfcc20", "chroma", "contrast")
EVERYTHING = Features(features=_TIME + _SPECTRUM)


MLP = Neural(mlp, epochs=20, batch_size=40, learning_rate=1e-2, weight_decay=0)

PAPER = Paper(
    title="Exploring Music Genre Classification: Algorithm Analysis and Deployment Architecture",
    data="GTZAN",
    protocol="80:20",
    caveat="It states a test set of 200 clips, but its figure is over 900 clips of nine genres.",
    main=(
        Trial(PaperSystem("mlp", Features(features=("mfcc20",)), MLP), reported=0.80),
        Trial(PaperSystem("svm", EVERYTHING, Svm())),
    ),
    others=(Trial(PaperSystem("denoised-svm", replace(EVERYTHING, denoise=True), Svm())),),
)
