from offline_train.papers import Paper, Trial
from offline_train.systems.classic import Knn, ModifiedKnn
from offline_train.systems.inputs import Features
from offline_train.systems.system import System

MEANS = Features(features=("mfcc13", "chroma", "centroid", "roll_off", "zero_crossings"))

PAPER = Paper(
    title="Music Genre Classification Using Modified K-Nearest Neighbor (MK-NN)",
    data="GTZAN",
    protocol="10-fold",
    main=(
        Trial(System("knn", MEANS, Knn()), reported=0.533),
        Trial(System("mk-nn", MEANS, ModifiedKnn()), reported=0.553),
    ),
)
