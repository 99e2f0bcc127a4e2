"""Turns settings into all that a start or a reload needs. This may be slow, and changes nothing."""

from dataclasses import dataclass

from msgspec.structs import replace

from streamgenre.config.load import with_passwords
from streamgenre.config.schedule import Schedule
from streamgenre.config.settings import AlarmSettings, Settings, SourceSettings
from streamgenre.config.values import parse_timezone
from streamgenre.model.providers import require_one_runtime
from streamgenre.model.runtime import Model
from streamgenre.outputs.notifications import Target, make_targets
from streamgenre.sources.capture import check_source


@dataclass(frozen=True)
class RuntimeConfig:
    """The settings, with the model, schedules and notification targets that they name."""

    settings: Settings
    model: Model
    schedules: dict[str, Schedule]
    targets: list[Target]


def load_config(settings: Settings, running: RuntimeConfig | None = None) -> RuntimeConfig:
    """Sources and a model that are the same as in `running` are not opened again."""
    settings = with_passwords(settings)
    require_one_runtime()
    unchanged = {x.name: capture_settings(x) for x in running.settings.sources} if running else {}
    for source in settings.sources:
        if capture_settings(source) != unchanged.get(source.name):
            check_source(source)
    model = Model(
        settings.model,
        provider=settings.provider,
        threads=settings.threads,
        streams=len(settings.sources),
    )
    if running and _same_model(model, settings, running):
        model = running.model
    return RuntimeConfig(settings, model, schedules_for(settings, model), make_targets(settings))


def schedules_for(settings: Settings, model: Model) -> dict[str, Schedule]:
    zone = parse_timezone(settings.timezone)
    return {
        source.name: Schedule(source.format, model.genres, zone, f"source {source.name}: format")
        for source in settings.sources
    }


def capture_settings(source: SourceSettings) -> SourceSettings:
    """Only those settings that cannot change without opening the source again."""
    return replace(
        source, format=(), alarms=AlarmSettings(), notify=(), notify_file="", record_days=0
    )


def _same_model(model: Model, settings: Settings, running: RuntimeConfig) -> bool:
    old = running.model.version, running.model.provider, running.settings.threads
    return (model.version, model.provider, settings.threads) == old
