"""The measures, on cases whose answers are known."""

import math
from pathlib import Path

import numpy as np
import pytest

from offline_train.data.track import Track
from offline_train.evaluation import conditions, statistics
from offline_train.evaluation.programme import Item, Programme, observe
from streamgenre.analysis.smoother import Smoothing
from streamgenre.analysis.window import Window
from streamgenre.audio.decode import Block
from streamgenre.audio.preprocessing import Levels
from tests.support.audio import tone


def test_calibration_error_weighs_clips_alike():
    sure_but_wrong = statistics.calibration_bins(np.full(90, 0.95), np.zeros(90))
    honest = statistics.calibration_bins(np.full(4, 0.5), np.array([0, 1, 0, 1]))
    assert statistics.calibration_error(np.array([sure_but_wrong, honest])) == pytest.approx(0.475)


def test_the_interval_is_that_of_a_proportion():
    figure = statistics.bootstrap([1] * 320 + [0] * 80, statistics.mean)
    assert figure == pytest.approx((0.8, 0.8 - 1.96 * 0.02, 0.8 + 1.96 * 0.02, 400), abs=0.006)


def test_delays_and_changes_are_counted_from_the_true_times(model):
    heard = ["jazz"] * 23 + ["pop"] * 12 + ["rock"] + ["pop"] * 24
    levels = Levels(-20, (-20,), False, 0, 0)
    windows = [
        Window(n, n, levels, [float(x == own) for x in model.genres], [1, 0, 0])
        for n, own in enumerate(heard, 1)
    ]
    spans = (("jazz", 0, 20.5), ("pop", 20.5, 40), ("soul", 40, 60))
    items = [Item(Track(Path(), (genre,)), start, end) for genre, start, end in spans]
    rows = observe(
        [Programme(items, windows)],
        model,
        Smoothing(song_evidence=0, genre_margin=0, genre_evidence=1.5),
    )
    rows = {name: [value for _, value in own] for name, own in rows.items()}
    assert rows["delay to a new genre"] == [4.5, math.inf]
    assert rows["times fewer needless changes"] == [(0, 0), (2, 0), (0, 0)]
    assert rows["published genre is right"] == [(9, 9), (8, 8), (0, 9)]


def test_the_broadcast_chain_really_compresses():
    audio = Block(np.concatenate([tone(440, 2, peak=0.9), tone(440, 2, peak=0.09)])[None], 48_000)
    samples, rate = conditions.broadcast(audio, None)
    assert samples.shape[1] / rate == pytest.approx(4, abs=0.06)
    loud, soft = samples[0, rate : 2 * rate - 4000].std(), samples[0, 3 * rate : -4000].std()
    assert 20 * np.log10(loud / soft) < 4
