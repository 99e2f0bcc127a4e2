"""k-NN against MK-NN on the well-known table of features for GTZAN's 1,000 clips."""

import argparse
import csv
import re
import sys
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from offline_train.systems.classic import Knn, ModifiedKnn
from streamgenre.util.tables import write_table

SEEDS = 5
PAPERS_MEANS = re.compile(
    r"(chroma_stft|spectral_centroid|rolloff|zero_crossing_rate|mfcc(\d|1[0-3]))_mean"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="features_30_sec.csv")
    with parser.parse_args().table.open(encoding="utf-8-sig") as file:
        clips = list(csv.DictReader(file))
    labels = np.array([clip["label"] for clip in clips])
    every = [name for name in clips[0] if name not in ("filename", "length", "label")]
    rows = []
    for names in (list(filter(PAPERS_MEANS.fullmatch, every)), every):
        points = np.array([[clip[name] for name in names] for clip in clips], float)
        for folds in (5, 10):
            splits = [StratifiedKFold(folds, shuffle=True, random_state=x) for x in range(SEEDS)]
            plain, modified = (
                100
                * np.array(
                    [
                        cross_val_predict(x.pipeline(points, labels), points, labels, cv=cv)
                        == labels
                        for cv in splits
                    ]
                ).mean(0)
                for x in (Knn(), ModifiedKnn())
            )
            gain = modified - plain
            margin = 1.96 * gain.std() / np.sqrt(len(gain))
            rows.append(
                (
                    len(names),
                    folds,
                    f"{plain.mean():.1f}",
                    f"{modified.mean():.1f}",
                    f"{gain.mean():+.1f} ± {margin:.1f}",
                )
            )
    write_table(sys.stdout, ("features", "folds", "k-NN", "MK-NN", "gain, 95 % over clips"), rows)


if __name__ == "__main__":
    main()
