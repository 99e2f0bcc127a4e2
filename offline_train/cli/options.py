"""The tracks, systems and experiments that a command's options choose."""

import argparse
from collections.abc import Collection, Sequence
from pathlib import Path

from offline_train.augment.effects import parse_augment
from offline_train.data.cache import Cache
from offline_train.data.clips import Clip
from offline_train.data.folds import check_protocol, without_test
from offline_train.data.layouts import find_tracks
from offline_train.data.table import DataOptions
from offline_train.data.track import Track
from offline_train.systems.default import LastLayer
from offline_train.training.crossval import Experiment, usable_clips
from offline_train.training.system import System
from streamgenre.errors import ConfigError, require_extra

OWN_SYSTEMS = ("default", "streaming")

_DEGRADED = ("broadcast chain", "10 s, telephone band", "10 s, room microphone")


def match_name(kind: str, name: str, known: Collection[str]) -> str:
    for spelling in known:
        if spelling.casefold() == name.casefold().replace("_", "-"):
            return spelling
    raise ConfigError(f"no {kind} is named {name!r}; there are {', '.join(known)}")


def system_named(name: str) -> System:
    """Each is imported only when it is asked for, so that `default` needs no PyTorch."""
    if name.casefold() == "default":
        return LastLayer()
    require_extra("train", "torch", "timm")
    if name.casefold() == "streaming":
        from offline_train.systems.streaming.system import Streaming

        return Streaming()
    from offline_train.papers import systems

    return systems()[match_name("system", name, [*OWN_SYSTEMS, *systems()])]


def experiments_of(
    choices: Sequence[tuple[System, str | None]],
    options: argparse.Namespace,
    protocol: str = "5-fold",
) -> list[Experiment]:
    """Each choice is a system and its augmentation. The options override these and `protocol`."""
    protocol = getattr(options, "protocol", None) or protocol
    check_protocol(protocol)
    settings = _settings(options)
    known = sorted({name for system, _ in choices for name in system.settings})
    if unknown := sorted(settings.keys() - set(known)):
        names = " and ".join(dict.fromkeys(system.name for system, _ in choices))
        raise ConfigError(f"{names}: no setting {unknown[0]!r}; there are {', '.join(known)}")
    leaky = getattr(options, "leaky_split", False)
    conditions = _DEGRADED if getattr(options, "degraded", False) else ()
    experiments = []
    for system, augment in choices:
        augment = parse_augment(options.augment or augment or system.default_augment)
        system = system.for_augment(augment).with_settings(settings)
        system.check()
        experiments.append(Experiment(system, augment, protocol, leaky, options.seed, conditions))
    return experiments


def tracks_of(options: argparse.Namespace) -> list[Track]:
    return find_tracks(
        options.data, DataOptions(*(getattr(options, x) for x in DataOptions._fields))
    )


def data_arguments(options: argparse.Namespace) -> list[str]:
    """The part of the command line that `tracks_of` reads."""
    given = {name: value for name in DataOptions._fields if (value := getattr(options, name))}
    return [str(options.data), *(f"--{x.replace('_', '-')}={value}" for x, value in given.items())]


def clips_of(
    options: argparse.Namespace, experiments: Sequence[Experiment], *, with_test: bool
) -> list[Clip]:
    tracks = tracks_of(options)
    cache = Cache(options.work or options.out / "cache")
    systems = [experiment.system for experiment in experiments]
    return usable_clips(tracks if with_test else without_test(tracks), systems, cache)


def _settings(options: argparse.Namespace) -> dict[str, object]:
    """The values of `--set`, and of the options that stand for one setting each."""
    settings: dict[str, object] = dict(options.set or ())
    for name in ("epochs", "steps", "teachers", "keep_genres"):
        if value := getattr(options, name):
            settings[name] = value
    if options.base not in (None, "default", "scratch"):
        settings["base"] = options.base
    for name in ("base", "teachers"):  # a cluster's workers have other working directories
        if settings.get(name) not in (None, "", "default"):
            settings[name] = str(Path(str(settings[name])).absolute())
    return settings
