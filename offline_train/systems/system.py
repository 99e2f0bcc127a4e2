"""A system: what it reads, how it learns, and its settings."""

import dataclasses
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from offline_train.systems.inputs import Inputs
from offline_train.systems.learner import Learner
from streamgenre.errors import ConfigError

_FIXED = ("build", "sample_rate", "window_seconds", "step_seconds")


@dataclass(frozen=True)
class System:
    """`inputs_for` names the augmentation sets that come with other inputs."""

    name: str
    inputs: Inputs
    learner: Learner
    inputs_for: Mapping[str, Inputs] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        """All that can be set, with the present values."""
        return {name: getattr(part, name) for name, part in self._owners().items()}

    def with_settings(self, values: Mapping[str, object]) -> "System":
        """Values may be text. Those that this system lacks are passed over."""
        system = self
        for name in values.keys() & self.settings.keys():
            part = system._owners()[name]
            kind, value = typing.get_type_hints(type(part), include_extras=True)[name], values[name]
            if typing.get_origin(kind) is tuple and isinstance(value, str):
                value = value.replace(",", " ").split()
            try:
                part = dataclasses.replace(
                    part, **{name: msgspec.convert(value, kind, strict=False)}
                )
            except msgspec.ValidationError as error:
                raise ConfigError(f"{name}={values[name]}: {error}") from None
            role = "inputs" if isinstance(part, Inputs) else "learner"
            system = dataclasses.replace(system, **{role: part})
        return system

    def _owners(self) -> dict[str, Any]:
        parts: list[Any] = [
            self.learner,
            *([self.inputs] if hasattr(self.inputs, "features") else []),
        ]
        return {
            name: part
            for part in parts
            for name, value in vars(part).items()
            if name not in _FIXED and value is not None
        }
