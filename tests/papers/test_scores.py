import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from offline_train.experiments.scores import Answers, mean_with_interval, table
from sklearn import metrics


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
    ours = table(labels, probabilities)
    np.testing.assert_allclose(ours[1:, 1:], expected)
    np.testing.assert_allclose(ours[0], [metrics.accuracy_score(labels, named), *expected.mean(0)])


def test_an_interval_counts_artists_and_not_their_repeats():
    labels, probabilities = answers(0, 400)
    one = Answers(labels, probabilities, np.arange(400))
    value, low, high = mean_with_interval([one])[0, 0]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(value * (1 - value) / 400), rel=0.15)
    tripled = Answers(*(np.repeat(x, 3, 0) for x in one))
    np.testing.assert_allclose(mean_with_interval([tripled, one])[0, 0], (value, low, high))
