"""Exports the fitted k-NN and SVM pipelines as ONNX graphs that give `predict_proba`'s answers."""

from itertools import combinations
from typing import Any

import numpy as np
import onnx.parser
from numpy.typing import ArrayLike
from onnx import numpy_helper

from offline_train.training.export import OPSET

# Scales each window, and gives its squared distance from each stored point.
_DISTANCES = """
    second = Constant<value_ints = [1]>()
    third = Constant<value_ints = [2]>()
    centred = Sub(windows, offset)
    scaled = Mul(centred, scale)
    columns = Unsqueeze(scaled, third)
    differences = Sub(columns, points)
    squared = ReduceSumSquare<axes = [1], keepdims = 0>(differences)
"""
_NORMALISED = """
    total = ReduceSum(scores, second)
    genres = Div(scores, total)
"""
_KNN = """
    nearest_squared, nearest = TopK<largest = 0>(squared, k)
    weighted = Gather(votes, nearest)
    scores = ReduceSum<keepdims = 0>(weighted, second)
"""
_MODIFIED_KNN = """
    nearest_squared, nearest = TopK<largest = 0>(squared, k)
    distances = Sqrt(nearest_squared)
    divisors = Add(distances, alpha)
    divisor_columns = Unsqueeze(divisors, third)
    nearest_votes = Gather(votes, nearest)
    weighted = Div(nearest_votes, divisor_columns)
    scores = ReduceSum<keepdims = 0>(weighted, second)
"""
# There is a margin for each pair of genres, which is positive where the first of the two wins.
_SVM_MARGINS = """
    exponents = Mul(squared, minus_gamma)
    kernel = Exp(exponents)
    margins = Gemm(kernel, coefficients, intercepts)
"""
# A genre's decision is its number of wins, with its summed margins to break ties.
_SVM_VOTES = """
    three = Constant<value_float = 3.0>()
    zero = Constant<value_float = 0.0>()
    first_wins = GreaterOrEqual(margins, zero)
    outcomes = Cast<to = 1>(first_wins)
    wins = Gemm(outcomes, signs, times_second)
    sums = MatMul(margins, signs)
    bounded = Softsign(sums)
    tie_breakers = Div(bounded, three)
    decisions = Add(wins, tie_breakers)
"""
_PLATT_SCALING = """
    sloped = Mul(decisions, slopes)
    logits = Add(sloped, biases)
    scores = Sigmoid(logits)
"""


def export_knn(scaler: Any, points: np.ndarray, votes: np.ndarray, k: int, alpha: float) -> bytes:
    """`points` are already scaled, and each has a row of `votes` with a column per genre.

    With an `alpha`, a vote is divided by the distance plus that. With 0, distance does not count.
    """
    constants = {"offset": scaler.data_min_, "scale": scaler.scale_, "votes": votes, "k": [k]}
    if alpha:
        return _graph(_MODIFIED_KNN, points, votes.shape[1], constants | {"alpha": alpha})
    return _graph(_KNN, points, votes.shape[1], constants)


def export_svm(scaler: Any, calibrated: Any) -> bytes:
    """`calibrated` holds an SVC with an RBF kernel, and its sigmoid calibrators."""
    machine, count = calibrated.estimator, len(calibrated.classes)
    slopes, biases = -np.array([(x.a_, x.b_) for x in calibrated.calibrators]).T
    constants = {
        "offset": scaler.mean_,
        "scale": 1 / scaler.scale_,
        "minus_gamma": -float(machine.gamma),
        "intercepts": machine.intercept_,
    }
    if count == 2:  # there is one margin and one calibrator, and both are for the second genre
        steps = "decisions = Identity(margins)"
        slopes, biases = slopes * [-1, 1], biases * [-1, 1]
        constants["coefficients"] = machine.dual_coef_.T
    else:
        steps, pairs = _SVM_VOTES, np.array(list(combinations(range(count), 2)))
        signs = np.eye(count)[pairs[:, 0]] - np.eye(count)[pairs[:, 1]]
        # LIBSVM gives each support vector a coefficient against each genre but its own.
        own = np.arange(count).repeat(machine.n_support_)[:, None]
        opponents = np.where(own == pairs[:, 0], pairs[:, 1] - 1, pairs[:, 0])
        coefficients = np.take_along_axis(machine.dual_coef_.T, opponents, 1)
        constants["coefficients"] = coefficients * np.abs(signs.T[own[:, 0]])
        constants |= {"signs": signs, "times_second": (signs < 0).sum(0, dtype=float)}
    constants |= {"slopes": slopes, "biases": biases}
    return _graph(_SVM_MARGINS + steps + _PLATT_SCALING, machine.support_vectors_, count, constants)


def _graph(steps: str, points: np.ndarray, genres: int, constants: dict[str, ArrayLike]) -> bytes:
    """`steps` are in ONNX's text syntax, and lead from `squared` to a positive score per genre."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": {OPSET}]>
        head (float[count, {points.shape[1]}] windows) => (float[count, {genres}] genres) {{
            {_DISTANCES} {steps} {_NORMALISED}
        }}""")
    for name, values in (constants | {"points": points.T}).items():
        array = np.asarray(values, np.int64 if name == "k" else np.float32)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model.SerializeToString()
