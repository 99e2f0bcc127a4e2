"""`train`: make a model from a library, from corrections, or from both."""

import argparse
import contextlib
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from offline_train.cli import sagemaker
from offline_train.cli.options import experiments_of, system_named, tracks_of
from offline_train.data.cache import Cache
from offline_train.data.folds import without_test
from offline_train.data.labels import MIN_TRACKS_PER_LABEL, spelling_key
from offline_train.data.layouts import read_corrections
from offline_train.data.track import Track, genres_of
from offline_train.evaluation.reports import points
from offline_train.systems.default import LastLayer
from offline_train.training.crossval import train_final, usable_clips
from offline_train.training.provenance import pretraining_caution
from offline_train.training.system import System
from streamgenre.errors import ConfigError
from streamgenre.model.file import Metadata, write_model
from streamgenre.util.atomic import check_output
from streamgenre.util.tables import printable, write_table

_WORK_MARKER = "made-by-streamgenre"  # marks a work folder that may be deleted


def main(options: argparse.Namespace) -> int:
    if options.data is None and sagemaker.is_training_job():
        return sagemaker.run_job(main)
    if options.out is None or (options.data is None and options.corrections is None):
        raise ConfigError("give the data and the model to write: train DATA --out MODEL")
    whole = options.teachers or options.base == "scratch"
    system = system_named(options.system or ("streaming" if whole else "default"))
    (experiment,) = experiments_of([(system, None)], options)
    tracks = without_test(tracks_of(options)) if options.data else []
    if options.corrections is not None:
        tracks += read_corrections(options.corrections)
    is_decided = "keep_genres" in dict(options.set or ())
    if not is_decided and _corrects_known_genres(experiment.system, tracks):
        options.keep_genres = True
        (experiment,) = experiments_of([(system, None)], options)

    out: Path = options.out
    out.parent.mkdir(parents=True, exist_ok=True)
    check_output(out, "model", [*filter(None, [options.data]), *(x.file for x in tracks)])
    with _work_folder(options) as work:
        cache = Cache(work if options.work else _persistent_cache(system) or work)
        clips = usable_clips(tracks, [experiment.system], cache)
        model = train_final(experiment, clips, work)
        name = printable(options.name or out.stem)
        write_model(model._replace(metadata=replace(model.metadata, name=name)), out)
    _print_scores(model.metadata, experiment.system)
    if caution := pretraining_caution(experiment.system, clips):
        print(caution)
    print(f"wrote {out}")
    return 0


def _corrects_known_genres(system: System, tracks: list[Track]) -> bool:
    """Whether there are corrections, and they and any library use the base model's genres."""
    if not (isinstance(system, LastLayer) and any(x.is_correction for x in tracks)):
        return False
    known = set(map(spelling_key, system.model.genres))
    library = Counter(spelling_key(x) for t in tracks if not t.is_correction for x in t.genres)
    if any(library[x] >= MIN_TRACKS_PER_LABEL for x in library.keys() - known):
        return False
    labels = set(map(spelling_key, genres_of(tracks)))
    return bool(labels & known) or len(labels) < 2


@contextlib.contextmanager
def _work_folder(options: argparse.Namespace) -> Iterator[Path]:
    """`--work`, or else a folder beside the model that is deleted after a success."""
    work: Path = options.work or options.out.with_name(options.out.name + ".work")
    ours = not options.work and (not work.exists() or (work / _WORK_MARKER).exists())
    if ours:
        work.mkdir(exist_ok=True)
        (work / _WORK_MARKER).touch()
    is_finished = False
    try:
        yield work
        is_finished = True
    finally:  # after a failure, it stays if it holds something to resume from
        if ours and (is_finished or len(os.listdir(work)) == 1):
            shutil.rmtree(work)


def _persistent_cache(system: System) -> Path | None:
    """Embeddings are small, so they are kept for the next run, if the user has a cache folder."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "streamgenre")
    if not (isinstance(system, LastLayer) and folder.is_absolute()):
        return None
    with contextlib.suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


def _print_scores(metadata: Metadata, system: System) -> None:
    scores, tracks = metadata.scores, metadata.training_data["tracks"]
    if rows := [(x, tracks[x], f"{y:6.1%}") for x, y in scores.get("per_label", {}).items()]:
        write_table(sys.stdout, ("label", "tracks", "accuracy"), rows)
    if corrections := scores.get("corrections"):
        print("corrections that now get their label: {learnt} of {tracks}".format(**corrections))
    if "accuracy" not in scores:
        print("The accuracy is not measured, because that needs tracks by two artists or more.")
        return
    print(f"accuracy: {scores['accuracy']:.1%} ({scores['measured_by']})")
    print("95 % interval: {:.1%} to {:.1%}".format(*scores["interval"]))
    if base := scores.get("base"):
        name = f"the {printable(base['name'])} model"
        print(f"{name}, on the {base['tracks']} tracks of its genres: {base['accuracy']:.1%}")
        print(f"gain on those tracks, in points: {points(base['gain'])}")
        gain, low, _ = base["gain"]
        if gain <= 0:
            hint = "" if system.known_genres else " Try --keep-genres, which starts from its layer."
            print(f"The new model is no better than {name} on new artists.{hint}")
        elif low <= 0:
            print("A gain of this size may be chance.")
