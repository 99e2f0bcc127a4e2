"""Modified k-nearest neighbours, beside the plain form."""

from offline_train.papers import Paper, Trial
from offline_train.systems.classic import Knn, ModifiedKnn
from offline_train.systems.inputs import Features
from offline_train.systems.paper import PaperSystem

MEANS = Features(features=("mfcc13", "chroma", "centroid", "roll_off", "zero_crossings"))

PAPER = Paper(
    title="Music Genre Classification Using Modified K-Nearest Neighbor (MK-NN)",
    data="GTZAN",
    protocol="10-fold",
    main=(
        Trial(PaperSystem("knn", MEANS, Knn()), reported=0.533),
        Trial(PaperSystem("mk-nn", MEANS, ModifiedKnn()), reported=0.553),
    ),
)
