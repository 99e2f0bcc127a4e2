"""Reports as self-contained HTML pages, and several as one table."""

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import jinja2
import numpy as np

from offline_train.evaluation import plots
from offline_train.experiments.report import LEAK_WARNING, Report
from offline_train.experiments.scores import MEASURES

COLUMNS = (
    "run",
    "accuracy",
    "95 % interval",
    "macro F1",
    "AUC",
    "paper",
    "protocol",
    "folds",
    "test parts",
    "parameters",
    "s/epoch",
    "ms/audio s",
)


def percent(value: float | None) -> str:
    return "" if value is None else f"{100 * value:.1f}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.filters["percent"] = percent


def row_of(report: Report) -> list[str]:
    figures = report["mean"]["all"]
    accuracy, low, high = map(percent, figures["accuracy"])
    epoch = report["seconds_per_epoch"]
    return [
        report["folder"].resolve().name,
        f"{accuracy} %" + " (leaky)" * report["leaky"],
        f"{low} to {high}",
        percent(figures["f1"][0]),
        percent(figures["auc"][0]),
        percent((report["paper"] or {}).get("reported")),
        report["protocol"],
        f"{len(report['folds'])} of {report['folds_in_protocol']}",
        report["test_parts"],
        f"{report['parameters']:,}",
        "" if epoch is None else f"{epoch:.1f}",
        f"{report['serving']['ms_per_audio_second']:.1f}",
    ]


def warnings_for(reports: list[Report]) -> list[str]:
    found = [LEAK_WARNING] if any(report["leaky"] for report in reports) else []
    if len({report["test_parts"] for report in reports}) > 1:
        found.append(
            "Only runs with the same mark under 'test parts' were tested on the same tracks."
        )
    return found


def write_page(report: Report) -> Path:
    counts, folds = np.array(report["confusion"]), [x["epochs"] for x in report["folds"]]
    images = {
        "Confusion matrix": _image(plots.plot_confusion, counts, report["genres"], unit="tracks"),
        "ROC curves": _image(plots.plot_roc, report["roc"]),
    }
    if any(folds):
        images["Loss curves"] = _image(plots.plot_losses, folds)
    return _render("report.html", report["folder"] / "report.html", report=report, images=images)


def write_comparison(reports: list[Report], path: Path) -> Path:
    rows = list(map(row_of, reports))
    return _render("comparison.html", path, rows=rows, warnings=warnings_for(reports))


def _render(template: str, path: Path, **values: object) -> Path:
    text = _TEMPLATES.get_template(template).render(values, measures=MEASURES, columns=COLUMNS)
    path.write_text(text, "utf-8", "replace")
    return path


def _image(plot: Callable[..., None], *arguments: Any, **options: str) -> str:
    file: BinaryIO = io.BytesIO()
    plot(*arguments, file, **options)
    file.seek(0)
    return "data:image/png;base64," + base64.b64encode(file.read()).decode()
