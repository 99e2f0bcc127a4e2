"""Small music libraries for the trainer's tests, made from the project's own demo."""

import numpy as np
import soxr

from offline_train.cli.main import main
from tests.support import audio

RATE = 16_000


def streamgenre_train(*arguments):
    return main(list(map(str, arguments)))


def song(genre, number, seconds=4):
    """Each number starts elsewhere and plays at another speed, so none is a copy of another."""
    speed = 0.8 + 0.45 * (number * 0.618 % 1)
    part = audio.demo_part(genre, 13 + 1.3 * seconds, RATE)[int(number * 1.37 % 12 * RATE) :]
    return np.resize(soxr.resample(part, RATE * speed, RATE), int(seconds * RATE))


def write_song(path, genre, number, seconds=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    return audio.write_wav(path, song(genre, number, seconds), RATE)


def write_library(folder, labels, count=10, seconds=4):
    """A folder per label. `labels` maps each to the part of the demo that its songs come from."""
    for label, genre in labels.items():
        for number in range(count):
            write_song(folder / label / f"{genre}-{number}.wav", genre, number, seconds)
    return folder
