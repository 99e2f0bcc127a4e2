import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from offline_train.evaluation.metrics import cross_validated, metric_table, window_accuracy
from offline_train.evaluation.reports import paired_difference


def answers(seed, count):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 4
    return labels, (rng.random((count, 4)) + 0.4 * np.eye(4)[labels]).round(1)  # with ties


@given(st.integers(0, 2**16), st.integers(8, 60))
def test_the_measures_are_scikit_learns(seed, count):
    labels, probabilities = answers(seed, count)
    named = probabilities.argmax(1)
    *each, _ = metrics.precision_recall_fscore_support(labels, named, zero_division=0)
    expected = np.column_stack(
        [*each, metrics.roc_auc_score(np.eye(4)[labels], probabilities, average=None)]
    )
    ours = metric_table(labels, probabilities)
    np.testing.assert_allclose(ours[1:, 1:], expected)
    np.testing.assert_allclose(ours[0], [metrics.accuracy_score(labels, named), *expected.mean(0)])


def test_an_interval_counts_artists_and_not_their_tracks():
    correct, artists = np.arange(400) % 5 > 0, np.arange(400)
    value, low, high = cross_validated(correct, np.zeros(400), artists)
    assert (value, low, high) == pytest.approx(
        (0.8, 0.8 - 1.96 * 0.02, 0.8 + 1.96 * 0.02), abs=6e-3
    )
    assert cross_validated(correct.repeat(3), np.zeros(1200), artists.repeat(3)) == [
        value,
        low,
        high,
    ]


def test_any_of_a_tracks_genres_is_right():
    windows = np.array([[0.5, 0.3, 0.2], [0.1, 0.8, 0.1], [0.1, 0.2, 0.7], [0.6, 0.2, 0.2]])
    assert window_accuracy(windows, np.array([True, True, False])) == 0.75


def test_a_paired_difference_is_clear_where_the_two_intervals_overlap():
    def run(wrong):
        tracks = [
            {"file": str(n), "artist": n // 2, "label": "a", "answer": "ab"[n < wrong]}
            for n in range(100)
        ]
        return {"folds": [{"test": tracks[::2]}, {"test": tracks[1::2]}]}

    gain, low, high = paired_difference(run(40), run(50))
    assert 0 < low < gain == 0.1 < high < 0.22
    assert paired_difference(run(40), run(40)) == [0, 0, 0]
