"""The systems and experiments that a command's options choose."""

import argparse
from collections.abc import Sequence
from dataclasses import replace

from offline_train.experiments.augment import spelt
from offline_train.experiments.experiment import Experiment
from offline_train.experiments.protocols import check_protocol
from offline_train.papers import Trial, named, systems
from streamgenre.errors import ConfigError


def trial_of(name: str) -> Trial:
    return Trial(named("system", name, systems()))


def experiments_of(
    trials: Sequence[Trial], options: argparse.Namespace, protocol: str = "5-fold"
) -> list[Experiment]:
    """What the options leave open comes from the trials and from `protocol`."""
    protocol = getattr(options, "protocol", None) or protocol
    check_protocol(protocol)
    settings = dict(options.set or ()) | ({"epochs": options.epochs} if options.epochs else {})
    known = sorted({name for trial in trials for name in trial.system.settings})
    if unknown := sorted(settings.keys() - set(known)):
        names = " and ".join(dict.fromkeys(trial.system.name for trial in trials))
        raise ConfigError(f"{names}: no setting {unknown[0]!r}; there are {', '.join(known)}")
    leaky = getattr(options, "leaky_split", False)
    experiments = []
    for system, augment, _ in trials:
        augment = spelt(options.augment or augment)
        system = replace(system, inputs=system.inputs_for.get(augment, system.inputs))
        experiments.append(
            Experiment(system.with_settings(settings), augment, protocol, leaky, options.seed)
        )
    return experiments
