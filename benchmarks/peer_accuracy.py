"""The peers' accuracy on the 10 s clips of `streamgenre-train evaluate`, clean or degraded.

Usage: python -m benchmarks.peer_accuracy CORPUS PEERS [--conditions NAME...]

Each peer has the logistic regression of the peers' own score.py. It is fitted on `train` and tuned
on `valid`, both degraded in the same way as `test`. DEAM is left out, because its noisy labels
make such a regression no better. Embeddings are cached beside the audio.
"""

import argparse
import functools
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import numpy as np

from offline_train.data.cache import Cache
from offline_train.data.layouts import find_tracks
from offline_train.evaluation.clips import generator_for
from offline_train.evaluation.conditions import CONDITIONS, at_rate, first_minute

DEGRADED = ("10 s, telephone band", "10 s, room microphone")
STRENGTHS = (0.0003, 0.001, 0.003, 0.01)


def embeddings(track, condition, peers, cache):
    @functools.cache
    def audio():
        return CONDITIONS[condition](first_minute(track.file), generator_for(track))

    def embed(peer):
        return peer(at_rate(audio(), peer.rate))["emb"].mean(0)[None]

    found = {
        name: cache.array(name, (track.file, condition), lambda peer=peer: embed(peer))
        for name, (peer, _) in peers.items()
    }
    return {"genres": track.genres, **found, "all": np.hstack(list(found.values()))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("peers", type=Path)
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=DEGRADED)
    options = parser.parse_args()
    sys.path.append(str(options.peers))
    score, cache = import_module("score"), Cache(options.corpus / "peer-embeddings")
    for condition in options.conditions:
        splits = defaultdict(list)
        for track in find_tracks(options.corpus):
            if track.genres and track.split != "excluded" and track.collection != "deam":
                splits[track.split].append(embeddings(track, condition, score.PEERS, cache))
        for peer in (*score.PEERS, "all"):
            fits = [score.fit(splits["train"], peer, strength) for strength in STRENGTHS]
            best = max(fits, key=lambda fit: score.accuracy(fit, splits["valid"], peer))
            figures = (
                f"{x} {score.accuracy(best, splits[x], peer):.1f} %" for x in ("valid", "test")
            )
            print(f"{condition:22} {peer:8}", *figures, flush=True)


if __name__ == "__main__":
    main()
