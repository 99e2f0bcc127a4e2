import argparse
import logging
import shutil
from pathlib import Path

from offline_train.data.layouts import find_tracks
from offline_train.data.split import assign_splits, require_enough, without_test
from offline_train.data.store import Clip, load_clips
from offline_train.data.track import Track, genres_of
from offline_train.errors import DataError
from streamgenre.analysis.estimate import NO_GENRE, UNKNOWN
from streamgenre.errors import ConfigError
from streamgenre.model.file import ModelFile, write_model
from streamgenre.model.runtime import Model
from streamgenre.tables import printable

log = logging.getLogger(__name__)

TAUGHT_STEPS = 12_000
_UNTAUGHT_STEPS_PER_TRACK = 3


def main(options: argparse.Namespace) -> int:
    out: Path = options.out
    if out.is_dir():
        raise ConfigError(f"--out: {out} is a folder; name a file, such as house.sgmodel")
    whole_network = bool(options.teachers) or options.base == "scratch"
    if options.steps and not whole_network:
        raise ConfigError("--steps applies only with --teachers or --from scratch")
    if options.seed < 0:
        raise ConfigError("--seed may not be negative")
    tracks = without_test(find_tracks(options.data))
    _check_labels(tracks)
    out.parent.mkdir(parents=True, exist_ok=True)
    work: Path = options.work or out.with_name(out.name + ".work")
    ours = not options.work and (not work.exists() or (work / "audio").is_dir())
    name = options.name or out.stem

    model = (_train_whole if whole_network else _relabel)(tracks, options, work, name)
    write_model(model, out)
    if ours:
        shutil.rmtree(work)
    scores = model.card.scores
    for label, accuracy in scores.get("per_label", {}).items():
        print(f"{accuracy:7.1%}  {printable(label)}")
    print(f"accuracy: {scores['accuracy']:.1%} ({scores['measured_by']})")
    print(f"wrote {out}")
    return 0


def _check_labels(tracks: list[Track]) -> None:
    require_enough(tracks)
    for label in genres_of(tracks):
        if label.casefold() in (UNKNOWN, NO_GENRE):
            raise DataError(f"the label {label!r} is a word that the daemon publishes; rename it")


def _usable(tracks: list[Track], work: Path, sample_rate: int) -> list[Clip]:
    clips = load_clips(tracks, work / "audio", sample_rate)
    require_enough([clip.track for clip in clips])
    return clips


def _relabel(tracks: list[Track], options: argparse.Namespace, work: Path, name: str) -> ModelFile:
    from offline_train.training.relabel import relabel

    base = Model(options.base)
    wanted = [x for x in tracks if (x.genres or x.is_other) and x.split != "valid"]
    if len(wanted) < len(tracks):
        left_out = len(tracks) - len(wanted)
        log.info("%d tracks are not used: speech, noise, unlabelled or valid", left_out)
    return relabel(base, _usable(wanted, work, base.card.sample_rate), name=name, seed=options.seed)


def _train_whole(
    tracks: list[Track], options: argparse.Namespace, work: Path, name: str
) -> ModelFile:
    from offline_train.network.frontend import SAMPLE_RATE
    from offline_train.teachers.targets import require_teachers
    from offline_train.training.loop import Recipe
    from offline_train.training.train import train_network

    if options.teachers:
        require_teachers(options.teachers)
    clips = assign_splits(_usable(tracks, work, SAMPLE_RATE), options.seed)
    usual = TAUGHT_STEPS if options.teachers else _UNTAUGHT_STEPS_PER_TRACK * len(clips)
    recipe = Recipe(options.steps or usual, options.seed)
    return train_network(clips, recipe, work, teachers=options.teachers, name=name)
