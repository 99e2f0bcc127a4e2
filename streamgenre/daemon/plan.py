"""Settings, checked against the world: all that a start or reload needs before it acts."""

from dataclasses import dataclass

from msgspec.structs import replace

from streamgenre.config.load import with_passwords
from streamgenre.config.schedule import Schedule
from streamgenre.config.settings import AlarmSettings, Settings, SourceSettings
from streamgenre.config.values import parse_timezone
from streamgenre.model.providers import require_one_runtime
from streamgenre.model.runtime import Model
from streamgenre.sources.capture import check_source


@dataclass(frozen=True)
class Plan:
    settings: Settings
    model: Model
    schedules: dict[str, Schedule]


def make_plan(settings: Settings, running: Plan | None = None) -> Plan:
    settings = with_passwords(settings)
    require_one_runtime()
    unchanged = list(map(capture_settings, running.settings.sources)) if running else []
    for source in settings.sources:
        if capture_settings(source) not in unchanged:
            check_source(source)
    model = Model(
        settings.model,
        provider=settings.provider,
        threads=settings.threads,
        streams=len(settings.sources),
    )
    if running and _same_model(model, settings, running):
        model = running.model
    return Plan(settings, model, schedules_for(settings, model))


def schedules_for(settings: Settings, model: Model) -> dict[str, Schedule]:
    zone = parse_timezone(settings.timezone)
    return {
        source.name: Schedule(source.format, model.genres, zone, f"source {source.name}: format")
        for source in settings.sources
    }


def capture_settings(source: SourceSettings) -> SourceSettings:
    """What cannot change without opening the source again."""
    return replace(source, format=(), alarms=AlarmSettings(), notify=(), record_days=0)


def _same_model(model: Model, settings: Settings, running: Plan) -> bool:
    old = running.model.file, running.model.provider, running.settings.threads
    return (model.file, model.provider, settings.threads) == old
