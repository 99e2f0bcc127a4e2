"""Every setting, with its default. docs/configuration.md explains them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Seconds = Annotated[int, Meta(ge=1)]
Days = Annotated[int, Meta(ge=0, le=100_000)]
Channel = Annotated[int, Meta(ge=1, le=64)]


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # the fields may hold passwords


class FormatRule(_Table, frozen=True):
    genres: tuple[str, ...]
    days: tuple[str, ...] = ()
    hours: str = "00:00-24:00"


class AlarmSettings(_Table, frozen=True):
    dead_air_dbfs: Annotated[float, Meta(gt=-120, lt=0)] = -55.0
    dead_air_seconds: Seconds = 10
    no_programme_seconds: Seconds = 60
    channel_dead_seconds: Seconds = 15
    phase_reversed_seconds: Seconds = 10
    clipping_seconds: Seconds = 10
    stuck_seconds: Seconds = 55
    dropouts_seconds: Seconds = 60
    low_level_seconds: Seconds = 80
    low_level_db: Annotated[float, Meta(ge=6, le=120)] = 20.0
    off_format_seconds: Seconds = 720
    clear_seconds: Seconds = 3


class SourceSettings(_Table, frozen=True):
    """One source. Loading fills in `alarms`, `notify` and `record_days` from the top level."""

    input: str
    name: str = ""
    channels: tuple[Channel, ...] = ()
    username: str = ""
    password: str = ""
    password_file: str = ""
    ca_file: str = ""
    headers: dict[str, str] = {}
    interface: str = ""
    title_encoding: str = ""
    alarms: AlarmSettings = AlarmSettings()
    notify: tuple[str, ...] = ()
    notify_file: str = ""
    record_days: Days = 0
    format: tuple[FormatRule, ...] = ()


class MqttSettings(_Table, frozen=True):
    username: str = ""
    password: str = ""
    password_file: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    client_id: str = ""


class ServerSettings(_Table, frozen=True):
    listen: str = ""
    token: str = ""
    token_file: str = ""
    max_mib: Annotated[int, Meta(ge=1)] = 256
    max_minutes: Annotated[int, Meta(ge=1)] = 120


class AwsSettings(_Table, frozen=True):
    bucket: str = ""
    table: str = ""
    search_url: str = ""
    sagemaker_endpoint: str = ""


class Settings(_Table, frozen=True):
    node: str = ""
    broker: str = ""
    metrics: str = ""
    model: str = "default"
    provider: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Annotated[int, Meta(ge=1, le=256)] = 1
    state_dir: str = ""
    timezone: str = ""
    retention_days: Days = 0
    record_days: Days = 0
    notify: tuple[str, ...] = ()
    notify_file: str = ""
    notify_repeat_seconds: Annotated[int, Meta(ge=0)] = 900
    heartbeat_url: str = ""
    heartbeat_seconds: Seconds = 60
    home_assistant: bool = False
    home_assistant_prefix: str = "homeassistant"
    mqtt: MqttSettings = MqttSettings()
    alarms: AlarmSettings = AlarmSettings()
    server: ServerSettings = ServerSettings()
    aws: AwsSettings = AwsSettings()
    sources: tuple[SourceSettings, ...] = ()
