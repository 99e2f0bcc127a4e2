"""The plots of evaluations and of runs, as PNG."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from matplotlib.figure import Figure

from streamgenre.html.palette import colour


def plot_confusion(
    counts: np.ndarray, genres: Sequence[str], path: Path | BinaryIO, unit: str = "windows"
) -> None:
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-9)
    side = 2.5 + 0.36 * len(genres)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names = list(map(_as_text, genres))
    axes.set_xticks(range(len(genres)), names, rotation=45, ha="right")
    axes.set_yticks(
        range(len(genres)), [f"{x} ({n:.0f})" for x, n in zip(names, counts.sum(1), strict=True)]
    )
    axes.set(xlabel="most probable genre", ylabel="label (clips)", title=f"Share of {unit}, %")
    for (row, column), share in np.ndenumerate(shares):
        if share >= 0.005:
            ink = "white" if share > 0.55 else "black"
            axes.text(
                column, row, f"{100 * share:.0f}", ha="center", va="center", color=ink, size=8
            )
    figure.savefig(path, dpi=90)


def plot_reliability(bins: np.ndarray, path: Path | BinaryIO) -> None:
    shares, confidence, hits = bins[:, bins[0] > 0]
    figure = Figure((4.5, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot((0, 1), (0, 1), color="0.7", linestyle="--")
    axes.scatter(confidence / shares, hits / shares, 600 * shares / shares.sum())
    axes.set(xlabel="confidence", ylabel="share that is right", title="Reliability (area: windows)")
    figure.savefig(path, dpi=90)


def plot_roc(curves: Mapping[str, Sequence[float]], file: BinaryIO) -> None:
    figure = Figure((6, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot((0, 1), (0, 1), color="0.7", linestyle="--")
    lines = [
        axes.plot(np.linspace(0, 1, len(rates)), rates, color=colour(genre))[0]
        for genre, rates in curves.items()
    ]
    axes.set(xlabel="false positive rate", ylabel="true positive rate", title="ROC, all folds")
    figure.legend(lines, map(_as_text, curves), loc="outside right upper")
    figure.savefig(file, dpi=90)


def plot_losses(folds: Sequence[Sequence[Mapping[str, float | None]]], file: BinaryIO) -> None:
    figure = Figure((5, 4.5), layout="constrained")
    axes = figure.subplots()
    for epochs in folds:
        for name, style in (("loss", "C0.-"), ("valid_loss", "C1.-")):
            axes.plot(range(1, len(epochs) + 1), np.array([x[name] for x in epochs], float), style)
    axes.set(xlabel="epoch", ylabel="cross-entropy", title="Loss, each fold", yscale="log")
    axes.legend(["training", "validation"])
    figure.savefig(file, dpi=90)


def _as_text(label: str) -> str:
    return label.replace("$", r"\$")  # else it is read as a formula
