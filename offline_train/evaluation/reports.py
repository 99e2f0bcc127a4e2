"""Reads the reports of finished runs, compares them, and renders them as HTML."""

import base64
import io
import os
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import numpy as np

from offline_train.errors import DataError
from offline_train.evaluation import metrics
from streamgenre.html.render import environment
from streamgenre.util.atomic import text_output

FORMAT_VERSION = 1
REPORT = "report.json"
LEAK_WARNING = (
    "LEAKY SPLIT: tracks were split after augmentation and not by artist, so the test holds "
    "copies of training tracks. These figures say nothing about new music."
)
COLUMNS = (
    "run",
    "rank",
    "accuracy",
    "95 % interval",
    "against the best",
    "macro F1",
    "AUC",
    "paper",
    "protocol",
    "folds",
    "test parts",
    "parameters",
    "s/epoch",
    "ms/audio s",
    "settings",
)
DEGRADED_COLUMNS = ("run", "test audio", "accuracy", "95 % interval", "against rank 1")

Report = dict[str, Any]


class Ranking(NamedTuple):
    """Runs that were tested on the same tracks, the best first, as rows of text."""

    reports: list[Report]
    rows: list[list[str]]
    degraded_rows: list[list[str]]


def read_report(folder: Path) -> Report:
    try:
        report: Report = msgspec.json.decode((folder / REPORT).read_bytes(), type=dict)
    except msgspec.DecodeError as error:
        raise DataError(f"{folder / REPORT}: {error}") from None
    if report.get("format_version") != FORMAT_VERSION:
        raise DataError(f"{folder / REPORT}: not a report that this version can read")
    return {"cautions": [], "degraded": {}} | report | {"folder": folder}  # 0.1.0 wrote neither


def find_reports(folders: list[Path]) -> list[Report]:
    """The reports of runs, and of the runs in folders: by test tracks, and then the best first."""
    found: dict[Path, Report] = {}
    for folder in folders:
        files = [*folder.glob(REPORT), *sorted(folder.glob(f"*/{REPORT}"))]
        if not files:
            raise DataError(f"{folder}: it holds no finished run")
        found |= {file.resolve(): read_report(file.parent) for file in files}
    return sorted(found.values(), key=lambda x: (*_test_set(x), -x["mean"]["all"]["accuracy"][0]))


def paired_difference(report: Report, other: Report, condition: str = "") -> list[float]:
    """One run's accuracy less another's on the same test tracks, with its 95 % interval."""
    ours, theirs = ([x for fold in run["folds"] for x in fold["test"]] for run in (report, other))

    def is_correct(track: dict[str, Any]) -> bool:
        return track["label"] == (track["degraded"][condition] if condition else track["answer"])

    differences = [is_correct(x) - is_correct(y) for x, y in zip(ours, theirs, strict=True)]
    folds = [n for n, fold in enumerate(report["folds"]) for _ in fold["test"]]
    # A report of release 0.1.0 names no artists, so between two of them tracks are resampled.
    artists = [(x | y).get("artist", x["file"]) for x, y in zip(ours, theirs, strict=True)]
    return metrics.cross_validated(differences, np.array(folds), np.array(artists))


def rankings(reports: list[Report]) -> list[Ranking]:
    """`reports` are in the order of `find_reports`."""
    groups = [list(group) for _, group in groupby(reports, _test_set)]
    return [
        Ranking(
            group,
            [_row(report, rank, group[0]) for rank, report in enumerate(group, 1)],
            [_degraded_row(x, name, group[0]) for x in group for name in x["degraded"]],
        )
        for group in groups
    ]


def warnings_for(reports: list[Report]) -> list[str]:
    found = [LEAK_WARNING] if any(report["leaky"] for report in reports) else []
    if len(set(map(_test_set, reports))) > 1:
        found.append("Runs are ranked only against those with the same mark under 'test parts'.")
    return found + [f"{_name(x)}: {caution}" for x in reports for caution in x["cautions"]]


def write_page(report: Report) -> Path:
    from offline_train.evaluation import plots

    counts, folds = np.array(report["confusion"]), [x["epochs"] for x in report["folds"]]
    images = {
        "Confusion matrix": _image(plots.plot_confusion, counts, report["genres"], unit="tracks"),
        "ROC curves": _image(plots.plot_roc, report["roc"]),
    }
    if any(folds):
        images["Loss curves"] = _image(plots.plot_losses, folds)
    path = report["folder"] / "report.html"
    return _render("report.html", path, [], report=report, images=images, metrics=metrics.METRICS)


def write_comparison(reports: list[Report], path: Path) -> Path:
    def link(report: Report) -> str:
        page = os.path.relpath(report["folder"].resolve() / "report.html", path.resolve().parent)
        return quote(os.fsencode(page))

    inputs = [x["folder"] / name for x in reports for name in (REPORT, "report.html")]
    values = {"rankings": rankings(reports), "warnings": warnings_for(reports), "link": link}
    columns = {"columns": COLUMNS, "degraded_columns": DEGRADED_COLUMNS}
    return _render("comparison.html", path, inputs, **values, **columns)


def percent(value: float | None) -> str:
    return "" if value is None else f"{100 * value:.1f}"


def points(difference: list[float]) -> str:
    """A difference and its interval in percentage points, such as "+2.0 (-1.5 to +5.1)"."""
    value, low, high = (f"{100 * x:+z.1f}" for x in difference)
    return f"{value} ({low} to {high})"


def setting_text(value: object) -> str:
    """A setting's value as `--set` takes it."""
    if isinstance(value, tuple | list):
        return ",".join(value)
    return value if isinstance(value, str) else str(value).lower()


def _test_set(report: Report) -> tuple[bool, str]:
    return report["leaky"], report["test_parts"]


def _name(report: Report) -> str:
    return report["folder"].resolve().name


def _row(report: Report, rank: int, best: Report) -> list[str]:
    figures, epoch = report["mean"]["all"], report["seconds_per_epoch"]
    accuracy, low, high = map(percent, figures["accuracy"])
    settings = {"augment": report["augment"], "seed": report["seed"], **report["settings"]}
    return [
        _name(report),
        str(rank),
        f"{accuracy} %" + " (leaky)" * report["leaky"],
        f"{low} to {high}",
        "" if report is best else points(paired_difference(report, best)),
        percent(figures["f1"][0]),
        percent(figures["auc"][0]),
        percent((report["paper"] or {}).get("reported")),
        report["protocol"],
        f"{len(report['folds'])} of {report['folds_in_protocol']}",
        report["test_parts"],
        f"{report['parameters']:,}",
        "" if epoch is None else f"{epoch:.1f}",
        f"{report['serving']['ms_per_audio_second']:.1f}",
        " ".join(f"{name}={setting_text(value)}" for name, value in settings.items()),
    ]


def _degraded_row(report: Report, condition: str, best: Report) -> list[str]:
    accuracy, low, high = map(percent, report["degraded"][condition])
    is_paired = report is not best and condition in best["degraded"]
    difference = points(paired_difference(report, best, condition)) if is_paired else ""
    return [_name(report), condition, f"{accuracy} %", f"{low} to {high}", difference]


def _render(template: str, path: Path, inputs: list[Path], **values: object) -> Path:
    templates = environment("offline_train.evaluation")
    templates.filters["percent"] = percent
    with text_output(path, inputs) as file:
        file.write(templates.get_template(template).render(values))
    return path


def _image(plot: Callable[..., None], *arguments: Any, **options: str) -> str:
    file = io.BytesIO()
    plot(*arguments, file, **options)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
