"""The last layer: a logistic regression from window embeddings to genres, and its calibration."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import numpy_helper
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from streamgenre.util.arrays import Floats

STRENGTH = 0.015

_INITIALIZERS = ("head.genre.weight", "head.genre.bias")
_ANCHORS_KEY = "anchors-1"
_ANCHOR_WEIGHT = 4.0  # in tracks
_MAX_ITERATIONS = 80
_TEMPERATURES = np.geomspace(0.4, 4, 49)


class Rows(NamedTuple):
    """A row per window: its embedding, its target genres, its weight and its track's number."""

    embeddings: Floats
    targets: np.ndarray
    weights: np.ndarray
    tracks: np.ndarray

    @classmethod
    def of(
        cls, windows: Sequence[np.ndarray], targets: np.ndarray, weights: ArrayLike | None = None
    ) -> Rows:
        """From each track's windows. A track's weight, by default 1, is shared among them."""
        counts = np.array([len(rows) for rows in windows])
        tracks = np.arange(len(windows)).repeat(counts)
        shares = np.divide(1 if weights is None else weights, counts)
        embeddings = np.concatenate(windows, dtype=np.float32)
        return cls(embeddings, targets[tracks], shares[tracks], tracks)

    def where(self, chosen: np.ndarray) -> Rows:
        return Rows(*(column[chosen] for column in self))


class Layer(NamedTuple):
    weight: Floats
    bias: Floats

    def __call__(self, embeddings: Floats) -> Floats:
        """The logits."""
        return embeddings @ self.weight.T + self.bias

    def scaled(self, temperature: float) -> Layer:
        return Layer(self.weight / temperature, self.bias / temperature)


class Prior(NamedTuple):
    """A layer to start from, and embeddings of varied music on which its outputs should stay."""

    layer: Layer
    anchors: Floats


def fit_layer(
    rows: Rows, *, strength: float = STRENGTH, balance: float = 0.5, prior: Prior | None = None
) -> Layer:
    """Fit by L-BFGS, with a penalty on the distance from `prior`, or else from zero.

    `strength` is the inverse of the L2 penalty. With a `balance` of 1 all genres count
    the same, and with 0 all tracks do. A row with no target genre is taught to favour none.
    """
    wanted = rows.targets | ~rows.targets.any(1, keepdims=True)
    targets = wanted / wanted.sum(1, keepdims=True) * rows.weights[:, None]
    totals = targets.sum(0)
    if not prior:
        targets *= (totals.clip(min=1).mean() / totals.clip(min=1)) ** balance
        return _fit_offset(rows.embeddings, np.float32(0), targets, strength)
    embeddings = np.concatenate([rows.embeddings, prior.anchors])
    logits = prior.layer(embeddings)
    kept = _ANCHOR_WEIGHT * softmax(logits[len(targets) :], 1)
    # Logit adjustment: what the rows add to each genre's frequency need not be learnt.
    logits += balance * np.log1p(totals / kept.sum(0).clip(min=1))
    targets = np.concatenate([targets, kept])
    weight, bias = _fit_offset(embeddings, logits, targets, strength)
    return Layer(prior.layer.weight + weight, prior.layer.bias + bias)


def _fit_offset(
    embeddings: Floats, logits: Floats | np.float32, targets: np.ndarray, strength: float
) -> Layer:
    """The layer whose outputs, added to `logits`, best predict the weighted `targets`."""
    targets = targets.astype(np.float32)
    row_totals, total = targets.sum(1, keepdims=True), float(targets.sum())
    mean = embeddings.mean(0)
    inputs = embeddings - mean
    scale = float(np.sqrt(np.vecdot(inputs, inputs).mean() / inputs.shape[1])) + 1e-6
    inputs /= scale
    shape = (targets.shape[1], inputs.shape[1] + 1)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        values = flat.reshape(shape).astype(np.float32)
        weight, bias = values[:, :-1], values[:, -1]
        log_probabilities = log_softmax(inputs @ weight.T + bias + logits, 1)
        errors = np.exp(log_probabilities) * row_totals - targets
        loss = np.square(weight).sum(dtype=float) / (2 * strength)
        loss -= (targets * log_probabilities).sum(dtype=float)
        gradient = np.column_stack([errors.T @ inputs + weight / strength, errors.sum(0)])
        return loss / total, gradient.ravel().astype(float) / total

    start, options = np.zeros(shape).ravel(), {"maxiter": _MAX_ITERATIONS, "ftol": 1e-7}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    values = found.x.reshape(shape).astype(np.float32)
    weight = values[:, :-1] / scale
    return Layer(weight, values[:, -1] - weight @ mean)


def log_loss(logits: np.ndarray, rows: Rows) -> float:
    """The mean negative log-likelihood of any target genre, over the rows that have one."""
    losses = logsumexp(logits, 1) - logsumexp(np.where(rows.targets, logits, -1e4), 1)
    return float(np.average(losses, weights=rows.weights * rows.targets.any(1)))


def fit_temperature(logits: np.ndarray, rows: Rows) -> float:
    """Temperature scaling: the divisor of held-out logits that gives the lowest log loss."""
    return min(map(float, _TEMPERATURES), key=lambda x: log_loss(logits / x, rows))


def read_layer(head: bytes) -> Layer | None:
    """The last layer of a model's head, if it is of the kind that can be replaced."""
    tensors = {x.name: x for x in onnx.load_from_string(head).graph.initializer}
    if not tensors.keys() >= set(_INITIALIZERS):
        return None
    return Layer(*(numpy_helper.to_array(tensors[name]) for name in _INITIALIZERS))


def with_layer(head: bytes, layer: Layer) -> bytes:
    model = onnx.load_from_string(head)
    values = dict(zip(_INITIALIZERS, layer, strict=True))
    for tensor in model.graph.initializer:
        if tensor.name in values:
            new = np.asarray(values[tensor.name], np.float32)
            tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(layer.bias)
    return model.SerializeToString()


def read_anchors(head: bytes) -> Floats | None:
    stored = {x.key: x.value for x in onnx.load_from_string(head).metadata_props}
    if _ANCHORS_KEY not in stored:
        return None
    with np.load(io.BytesIO(base64.b64decode(stored[_ANCHORS_KEY]))) as arrays:
        return arrays["low"] + arrays["step"] * arrays["levels"]


def with_anchors(head: bytes, embeddings: Floats) -> bytes:
    """Store a prior's anchors in the head's metadata, at one byte a value."""
    low, step, file = embeddings.min(0), np.ptp(embeddings, axis=0) / 255 + 1e-12, io.BytesIO()
    levels = ((embeddings - low) / step).round().astype(np.uint8)
    np.savez_compressed(file, low=low, step=step, levels=levels)
    model = onnx.load_from_string(head)
    onnx.helper.set_model_props(model, {_ANCHORS_KEY: base64.b64encode(file.getvalue()).decode()})
    return model.SerializeToString()
