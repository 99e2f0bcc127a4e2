"""The peers' accuracy on the same spoilt audio that `streamgenre-train evaluate` uses.

Usage: python -m benchmarks.peer_accuracy CORPUS PEERS

Each peer has the logistic regression of the peers' own score.py, fitted on clean `train`.
"""

import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import numpy as np

from offline_train.data.layouts import find_tracks
from offline_train.evaluation.clips import generator_for
from offline_train.evaluation.conditions import CONDITIONS, at_rate, first_minute

SHORT_CONDITIONS = ("10 s, clean", "10 s, telephone band", "10 s, room microphone")
STRENGTHS = (0.001, 0.003, 0.01, 0.03)


def main(corpus, peers):
    sys.path.append(str(peers))
    score = import_module("score")
    clips = defaultdict(list)
    for track in find_tracks(corpus):
        if track.genres:
            clips[track.split].append({"genres": track.genres, **score.windows(track.file)})
        if track.genres and track.split == "test":
            audio = first_minute(track.file)
            for name in SHORT_CONDITIONS:
                samples = at_rate(CONDITIONS[name](audio, generator_for(track)), score.RATE)
                means = {
                    x: peer(samples)["emb"].mean(0)[None] for x, (peer, _) in score.PEERS.items()
                }
                both = np.hstack(list(means.values()))
                clips[name].append({"genres": track.genres, **means, "both": both})
    for peer in (*score.PEERS, "both"):
        fits = [score.fit(clips["train"], peer, strength) for strength in STRENGTHS]
        best = max(fits, key=lambda fit: score.accuracy(fit, clips["valid"], peer))
        for name in ("valid", "test", *SHORT_CONDITIONS):
            print(f"{peer:8} {name:22} {score.accuracy(best, clips[name], peer):.1f} %", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
