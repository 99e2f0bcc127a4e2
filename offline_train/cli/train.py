import argparse
import logging
import shutil
from pathlib import Path

from offline_train.cli import sagemaker
from offline_train.data.layouts import find_tracks
from offline_train.data.split import assign_splits, require_enough, without_test
from offline_train.data.store import Clip, load_clips
from offline_train.data.track import Track
from streamgenre.errors import ConfigError
from streamgenre.model.file import ModelFile, write_model
from streamgenre.model.runtime import Model
from streamgenre.tables import printable

log = logging.getLogger(__name__)

TAUGHT_STEPS = 12_000
_UNTAUGHT_STEPS_PER_TRACK = 3
_OURS = "made-by-streamgenre"  # marks a work folder that may be deleted


def main(options: argparse.Namespace) -> int:
    if options.data is None and sagemaker.is_training_job():
        return sagemaker.run_job(main)
    _check_options(options)
    out: Path = options.out
    tracks = without_test(find_tracks(options.data))
    require_enough(tracks)
    out.parent.mkdir(parents=True, exist_ok=True)
    work: Path = options.work or out.with_name(out.name + ".work")
    ours = not options.work and (not work.exists() or (work / _OURS).exists())
    if ours:
        work.mkdir(exist_ok=True)
        (work / _OURS).touch()

    train = _train_whole if options.teachers or options.base == "scratch" else _relabel
    model = (_train_system if options.system else train)(
        tracks, options, work, options.name or out.stem
    )
    write_model(model, out)
    if ours:
        shutil.rmtree(work)
    scores = model.card.scores
    for label, accuracy in scores.get("per_label", {}).items():
        print(f"{accuracy:7.1%}  {printable(label)}")
    if "accuracy" in scores:
        print(f"accuracy: {scores['accuracy']:.1%} ({scores['measured_by']})")
    print(f"wrote {out}")
    return 0


def _check_options(options: argparse.Namespace) -> None:
    if options.data is None or options.out is None:
        raise ConfigError("give the data and the model to write: train DATA --out MODEL")
    if options.out.is_dir():
        raise ConfigError(f"--out: {options.out} is a folder; name a file, such as house.sgmodel")
    if options.steps and not (options.teachers or options.base == "scratch"):
        raise ConfigError("--steps applies only with --teachers or --from scratch")
    if (options.augment or options.epochs or options.set) and not options.system:
        raise ConfigError("--augment, --epochs and --set apply only with --system")


def _train_system(
    tracks: list[Track], options: argparse.Namespace, work: Path, name: str
) -> ModelFile:
    from offline_train.cli.choices import experiments_of, trial_of
    from offline_train.experiments.final import train_system

    (experiment,) = experiments_of([trial_of(options.system)], options)
    return train_system(experiment, options.data, work, name)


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
    from offline_train.systems.streaming.frontend import SAMPLE_RATE
    from offline_train.systems.streaming.loop import Recipe
    from offline_train.systems.streaming.teachers.targets import require_teachers
    from offline_train.systems.streaming.train import train_network

    if options.teachers:
        require_teachers(options.teachers)
    clips = assign_splits(_usable(tracks, work, SAMPLE_RATE), options.seed)
    usual = TAUGHT_STEPS if options.teachers else _UNTAUGHT_STEPS_PER_TRACK * len(clips)
    recipe = Recipe(options.steps or usual, options.seed)
    return train_network(clips, recipe, work, teachers=options.teachers, name=name)
