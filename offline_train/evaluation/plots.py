"""The confusion matrix and the reliability plot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def plot_confusion(counts: np.ndarray, genres: Sequence[str], path: Path) -> None:
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-9)
    side = 2.5 + 0.36 * len(genres)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names = [genre.replace("$", r"\$") for genre in genres]  # else a label is read as a formula
    axes.set_xticks(range(len(genres)), names, rotation=45, ha="right")
    axes.set_yticks(
        range(len(genres)), [f"{x} ({n:.0f})" for x, n in zip(names, counts.sum(1), strict=True)]
    )
    axes.set(xlabel="likeliest genre", ylabel="label (clips)", title="Share of windows, %")
    for (row, column), share in np.ndenumerate(shares):
        if share >= 0.005:
            colour = "white" if share > 0.55 else "black"
            axes.text(
                column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour, size=8
            )
    figure.savefig(path, dpi=90)


def plot_reliability(bins: np.ndarray, path: Path) -> None:
    shares, confidence, hits = bins[:, bins[0] > 0]
    figure = Figure((4.5, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot((0, 1), (0, 1), color="0.7", linestyle="--")
    axes.scatter(confidence / shares, hits / shares, 600 * shares / shares.sum())
    axes.set(xlabel="confidence", ylabel="share that is right", title="Reliability (area: windows)")
    figure.savefig(path, dpi=90)
