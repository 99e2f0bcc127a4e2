"""Try smoother settings on programmes made from `valid`, and list how each does.

Usage: python -m benchmarks.tune_smoother CORPUS [MODEL]
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np

from offline_train.data.layouts import find_tracks
from offline_train.data.store import load_clips
from offline_train.evaluation.programme import STATISTICS, observe, play_programmes
from streamgenre import Model
from streamgenre.analysis.smoother import Smoothing

ORDERS = 3
GRIDS = (
    {"state_margin": (0.2, 0.3, 0.4), "state_evidence": (0.55, 0.8), "noise_share": (0.2, 1)},
    {"genre_margin": (0.15, 0.22, 0.3), "unknown_bonus": (0, 0.03, 0.06)},
    {"slow_evidence": (1.5, 3, 6, 1000)},
    {"song_margin": (0.2, 0.25, 0.3), "song_evidence": (0.6, 1.5, 2.4)},
)


def main(corpus, model_file=None):
    model = Model(model_file)
    tracks = [track for track in find_tracks(Path(corpus)) if track.split == "valid"]
    with tempfile.TemporaryDirectory() as cache:
        clips = load_clips(tracks, Path(cache), model.card.sample_rate)
        programmes = [x for seed in range(ORDERS) for x in play_programmes(clips, model, seed)]
    for grid in GRIDS:
        print(*grid, *STATISTICS, sep=" | ")
        for values in itertools.product(*grid.values()):
            rows = observe(programmes, model, Smoothing(**dict(zip(grid, values, strict=True))))
            figures = (
                statistic(np.array(rows[name], float)) for name, statistic in STATISTICS.items()
            )
            print(*(f"{x:6.3f}" for x in (*values, *figures)), sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
