"""The gradient loop and the linear layer."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from torch import nn

from offline_train.errors import DataError
from offline_train.training import linear, loop

POINTS = torch.randn(200, 6, generator=torch.Generator().manual_seed(0))
LABELS = (POINTS[:, 0] * POINTS[:, 1] > 0).long()


def trained(checkpoint, steps=150, before_step=lambda _: None, frozen=False, **options):
    def loss(step, rng):
        before_step(step)
        rows = rng.choice(len(POINTS), 32)
        return nn.functional.cross_entropy(network(POINTS[rows]), LABELS[rows])

    with loop.torch_session(0, 1):
        network = nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 2))
        first = network[0].weight.clone()
        groups = [{"params": network[0].parameters(), "lr": 0}, {"params": network[3].parameters()}]
        settings = loop.Optimisation(steps=steps, learning_rate=0.03, weight_decay=0.01)
        options |= {"seed": 0, "checkpoint": checkpoint, "groups": groups if frozen else None}
        epochs = loop.train(network, loss, settings, epoch_steps=10, **options)
    assert torch.equal(network[0].weight, first) == frozen
    return network(POINTS).detach(), epochs


def test_training_lowers_the_loss_and_learns_the_labels(tmp_path):
    logits, epochs = trained(tmp_path / "all")
    assert len(epochs) == 15
    assert epochs[-1].loss < 0.3 * epochs[0].loss
    assert (logits.argmax(1) == LABELS).float().mean() > 0.95
    assert trained(tmp_path / "part", frozen=True)[1][-1].loss > 2 * epochs[-1].loss


def test_an_interrupted_run_ends_exactly_as_an_unbroken_one(tmp_path, monkeypatch):
    steps = []

    def interrupt_once(step):
        steps.append(step)
        if len(steps) == 14:
            raise KeyboardInterrupt

    whole, epochs = trained(tmp_path / "whole", 25)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "broken", 25, interrupt_once)
    resumed, resumed_epochs = trained(tmp_path / "broken", 25, interrupt_once)
    assert steps == [*range(14), *range(13, 25)]
    assert torch.equal(resumed, whole)
    assert [x.loss for x in resumed_epochs] == [x.loss for x in epochs]


def test_each_step_has_its_scheduled_rate_a_clipped_gradient_and_training_mode(tmp_path):
    layer, modes, positions = nn.Linear(1, 1), [], []

    def loss(*_):
        modes.append(layer.training)
        positions.append(layer.bias.item())
        return 100 * layer.bias[0]

    def validate():
        modes.append(layer.training)
        return 0, 0

    settings = loop.Optimisation(
        steps=4, learning_rate=0.8, weight_decay=0, max_gradient_norm=2, schedule=lambda x: x
    )
    options = {"seed": 0, "checkpoint": tmp_path / "c", "epoch_steps": 2, "validate": validate}
    loop.train(layer, loss, settings, **options)
    # Under a constant gradient, each of Adam's steps is as long as the rate.
    assert np.diff([*positions, layer.bias.item()]) == pytest.approx([-0.1, -0.3, -0.5, -0.7], 1e-4)
    assert layer.bias.grad.item() == pytest.approx(2)
    assert modes == [True, True, False] * 2


def test_a_loss_that_is_not_a_number_stops_training(tmp_path):
    layer = nn.Linear(1, 1)
    settings = loop.Optimisation(steps=3, learning_rate=1, weight_decay=0)
    with pytest.raises(DataError, match="diverged"):
        loop.train(layer, lambda *_: layer.bias[0] / 0, settings, seed=0, checkpoint=tmp_path / "c")


def blobs(count, seed=0):
    labels = np.arange(count) % 3
    points = np.random.default_rng(seed).normal(5 + 1.5 * np.eye(3, 8)[labels], 1).astype("f4")
    return linear.Rows.of(list(points[:, None]), np.eye(3, dtype=bool)[labels]), labels


def test_the_layer_is_scikit_learns_logistic_regression():
    rows, labels = blobs(90)
    scaled = rows.embeddings / np.sqrt(rows.embeddings.var(0).mean())
    expected = LogisticRegression(alpha=10, tol=1e-8, max_iter=999).fit(scaled, labels)
    logits = linear.fit_layer(rows, strength=0.1, balance=0)(rows.embeddings)
    np.testing.assert_allclose(softmax(logits, 1), expected.predict_proba(scaled), atol=0.01)


def test_a_long_track_counts_once_and_balance_evens_out_the_genres():
    windows, targets = [np.ones((n, 2), "f4") for n in (50, 1, 1, 1)], np.eye(2, dtype=bool)
    rows = linear.Rows.of(windows, targets[[0, 1, 1, 1]])
    for balance, share in ((0, 0.25), (1, 0.5)):
        logits = linear.fit_layer(rows, balance=balance)(windows[1])
        assert softmax(logits[0])[0] == pytest.approx(share, abs=0.01)


def test_a_prior_learns_one_row_and_keeps_its_answers_elsewhere():
    rng = np.random.default_rng(0)
    anchors, others = (5 + rng.normal(0, 1, (2, 200, 60))).astype("f4")
    weight = rng.normal(0, 0.5, (3, 60)).astype("f4")
    old, row = linear.Layer(weight, -5 * weight.sum(1)), others[:1]
    wanted = old(row).argmin()
    rows = linear.Rows.of([row], np.eye(3, dtype=bool)[[wanted]], 30)
    new = linear.fit_layer(rows, strength=0.15, prior=linear.Prior(old, anchors))
    assert softmax(new(row)[0])[wanted] > 10 * softmax(old(row)[0])[wanted]
    assert np.mean(new(others).argmax(1) == old(others).argmax(1)) > 0.75


def test_temperature_scaling_undoes_overconfidence():
    layer, (held, _) = linear.fit_layer(blobs(900)[0], strength=10), blobs(900, seed=1)
    assert linear.fit_temperature(2.5 * layer(held.embeddings), held) == pytest.approx(
        2.5, rel=0.15
    )
