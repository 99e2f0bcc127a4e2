"""How often `off_format` is raised in error, and how soon it catches the wrong format.

Usage: python -m benchmarks.off_format CORPUS [--split valid] [--model FILE]

Each track stands for a song of 3.5 minutes: its smoothed estimates from the twelfth second on are
repeated to that length. Songs are drawn at random, with no talk between them.
"""

import argparse
from itertools import chain, cycle, islice, pairwise, permutations
from pathlib import Path

import numpy as np

from offline_train.data.layouts import find_tracks
from offline_train.evaluation.clips import windows_of
from offline_train.evaluation.conditions import read_mono
from offline_train.progress import in_threads
from streamgenre import Model
from streamgenre.analysis.off_format import FormatCheck
from streamgenre.analysis.smoother import Smoother
from streamgenre.config.settings import AlarmSettings

FORMATS = {
    "rock": frozenset({"rock", "metal"}),
    "hits": frozenset({"pop", "hip-hop", "electronic", "soul", "disco"}),
    "classical": frozenset({"classical"}),
    "jazz and blues": frozenset({"jazz", "blues", "soul"}),
    "country": frozenset({"country", "folk"}),
}
SONG_SECONDS = 210
SONGS_IN_FORMAT, SWITCHES = 2000, 60
SPAN = AlarmSettings().off_format_seconds


def as_song(windows, model):
    estimates = list(map(Smoother(model.genres).update, windows))
    settled = estimates[min(model.metadata.window_seconds, len(estimates)) - 1 :]
    return list(islice(cycle(settled), SONG_SECONDS))


def simulate(songs):
    """Yields each format, its false alarms in 400 songs, and the minutes to catch wrong ones."""
    rng = np.random.default_rng(0)

    def play(check, allowed, pool, count):
        drawn = chain.from_iterable(pool[n] for n in rng.integers(len(pool), size=count))
        return [check.update(estimate, allowed, SPAN) for estimate in drawn]

    for name, allowed in FORMATS.items():
        own = [song for genres, song in songs if allowed & genres]
        standing = play(FormatCheck(), allowed, own, SONGS_IN_FORMAT)
        false_alarms = sum(after > before for before, after in pairwise(standing))
        minutes = []
        for other in (b for a, b in permutations(FORMATS.values(), 2) if a == allowed):
            wrong = [song for genres, song in songs if other & genres and not allowed & genres]
            for _ in range(SWITCHES):
                check = FormatCheck()
                play(check, allowed, own, 4)
                standing = play(check, allowed, wrong, 5)
                minutes.append(standing.index(True) / 60 if any(standing) else np.inf)
        yield name, 400 * false_alarms / SONGS_IN_FORMAT, np.array(minutes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model")
    options = parser.parse_args()
    model = Model(options.model)

    def listen(track):
        return set(track.genres), as_song(
            windows_of(read_mono(track.file, SONG_SECONDS), model), model
        )

    tracks = [x for x in find_tracks(options.corpus) if x.split == options.split and x.genres]
    rows = list(simulate(in_threads(listen, tracks, "listening")))
    rows.append(("all", np.mean([x[1] for x in rows]), np.concatenate([x[2] for x in rows])))
    for name, false_alarms, minutes in rows:
        caught = ", ".join(f"{np.mean(minutes <= x):.1%} within {x} min" for x in (10, 15))
        print(f"{name:15} {false_alarms:.2f} false alarms in 400 songs; caught {caught}")


if __name__ == "__main__":
    main()
