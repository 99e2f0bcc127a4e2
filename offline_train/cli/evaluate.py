"""`evaluate`: measure a model through the daemon's own analysis."""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import msgspec

from offline_train.cli.options import tracks_of
from offline_train.data.cache import Cache
from offline_train.data.clips import load_clips
from offline_train.data.labels import merge_spellings
from offline_train.data.track import genres_of
from offline_train.errors import DataError
from offline_train.evaluation import plots
from offline_train.evaluation.conditions import CONDITIONS
from offline_train.evaluation.evaluate import evaluate
from offline_train.evaluation.statistics import Figure
from streamgenre.model.runtime import Model
from streamgenre.util.atomic import binary_output
from streamgenre.util.tables import write_table

log = logging.getLogger(__name__)


def main(options: argparse.Namespace) -> int:
    model = Model(options.model)
    tracks = merge_spellings(tracks_of(options), model.genres)
    given = {track.split for track in tracks}
    split = options.split or next((x for x in ("test", "valid") if x in given), "all")
    tracks = [track for track in tracks if split in ("all", track.split)]
    genres = genres_of(tracks)
    if not set(genres) & set(model.genres):
        raise DataError(f"{options.data}: no track of the split {split!r} has a genre of the model")
    if foreign := sorted(set(genres) - set(model.genres)):
        log.warning("not scored, because the model lacks them: %s", ", ".join(foreign))
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        clips = load_clips(tracks, Cache(Path(cache)))
        result = evaluate(model, clips, ["clean"] if options.clean_only else list(CONDITIONS))

    print(f"{model.metadata.name} on {len(clips)} clips ({split})")
    for title, section in filter(lambda pair: pair[1], result.figures.items()):
        print()
        rows = [_row(name, figure) for name, figure in section.items()]
        write_table(sys.stdout, (title, "value", "95 % interval", "cases"), rows)
    figures = {t: {name: x._asdict() for name, x in s.items()} for t, s in result.figures.items()}
    record = {"model": model.metadata.name, "split": split, "figures": figures}
    record |= {"genres": model.genres, "confusion": result.confusion.round(3).tolist()}
    with binary_output(options.out / "evaluation.json", "text", [options.data]) as file:
        file.write(msgspec.json.format(msgspec.json.encode(record)))
    with binary_output(options.out / "confusion.png", "image", [options.data]) as file:
        plots.plot_confusion(result.confusion, model.genres, file)
    with binary_output(options.out / "reliability.png", "image", [options.data]) as file:
        plots.plot_reliability(result.reliability, file)
    print(f"\nJSON, confusion matrix and reliability plot: {options.out}")
    return 0


def _row(name: str, figure: Figure) -> tuple[str, str, str, int]:
    styles = {"delay": "{:.1f} s", "times": "{:.1f}", "changes": "{:.2f}", "calibration": "{:.3f}"}
    value, low, high = map(styles.get(name.split()[0], "{:.1%}").format, figure[:3])
    return name, value, f"{low} to {high}", figure.cases
