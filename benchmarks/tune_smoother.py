"""Try smoother settings on programmes and whole songs made from `valid`, and list how each does.

Usage: python -m benchmarks.tune_smoother CORPUS [MODEL]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from offline_train.data.cache import Cache
from offline_train.data.clips import load_clips
from offline_train.data.layouts import find_tracks
from offline_train.evaluation.clips import score_clip
from offline_train.evaluation.programme import STATISTICS, observe, observe_songs, play_programmes
from streamgenre import Model
from streamgenre.analysis.smoother import smoothing_for

ORDERS = 2
FACTORS = (0.5, 0.8, 1.25, 2)


def measure(programmes, songs, model, smoothing):
    parts = {
        "": observe(programmes, model, smoothing),
        "songs: ": observe_songs(songs, model, smoothing),
    }
    return {
        prefix + name: STATISTICS[name](np.array([value for _, value in rows[name]], float))
        for prefix, rows in parts.items()
        for name in STATISTICS
        if name in rows
    }


def main(corpus, model_file=None):
    model = Model(model_file)
    tracks = [track for track in find_tracks(Path(corpus)) if track.split == "valid"]
    with tempfile.TemporaryDirectory() as cache:
        clips = load_clips(tracks, Cache(Path(cache)))
    programmes = [x for seed in range(ORDERS) for x in play_programmes(clips, model, seed)]
    results = (score_clip(clip.track, model, []) for clip in clips)
    songs = [(x.track, x.song) for x in results if x.song]
    shipped = smoothing_for(programmes[0].windows[0])
    changes = [{name: value * x} for name, value in vars(shipped).items() for x in FACTORS]
    for change in [{}, *changes]:
        figures = measure(programmes, songs, model, replace(shipped, **change))
        if not change:
            print("change", *figures, sep=" | ")
        print(change, *(f"{x:.3f}" for x in figures.values()), sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
