"""Settings from a TOML file, then STREAMGENRE_* variables, then options. The later wins."""

import logging
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from streamgenre.config import values
from streamgenre.config.settings import (
    AlarmSettings,
    AwsSettings,
    FormatRule,
    MqttSettings,
    ServerSettings,
    Settings,
    SourceSettings,
)
from streamgenre.errors import ConfigError

log = logging.getLogger(__name__)

_PREFIX = "STREAMGENRE_"
_TABLES: dict[str, type[msgspec.Struct]] = {
    "mqtt": MqttSettings,
    "alarms": AlarmSettings,
    "server": ServerSettings,
    "aws": AwsSettings,
    "sources": SourceSettings,
    "format": FormatRule,
}
_PATHS = ("model", "state_dir", "ca_file", "cert_file", "key_file", "password_file", "token_file",
          "notify_file")  # fmt: skip
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_TOML_WORDS = {"`str`": "text in quotes", "`int`": "a whole number", "`float`": "a number",
               "`bool`": "true or false", "`array`": "a list", "`object`": "a table"}  # fmt: skip


def load_settings(
    file: str | None,
    options: Mapping[str, object] | None = None,
    sources: Sequence[str] = (),
    *,
    require_sources: bool = False,
) -> Settings:
    """Read and check the settings. `sources` as [NAME=]SOURCE arguments replace the file's."""
    file = file or os.environ.get(_PREFIX + "CONFIG")
    table = _read_file(Path(file)) if file else {}
    _apply_variables(table)
    table.update({name: value for name, value in (options or {}).items() if value is not None})
    if sources:
        table["sources"] = [_source_argument(argument) for argument in sources]
    if not table.get("sources"):
        if require_sources:
            raise ConfigError("the settings name no source; is the file empty, or half saved?")
        table["sources"] = [{"input": "default"}]
    table["sources"] = [_with_general_settings(source, table) for source in table["sources"]]
    settings = _convert(table, "options")
    if settings.node:
        values.check_name(settings.node, "node")
    for level in settings.home_assistant_prefix.split("/"):
        values.check_name(level, "home_assistant_prefix")
    if settings.broker:
        values.parse_broker(settings.broker)
    if settings.metrics:
        values.parse_listen(settings.metrics, "metrics")
    values.parse_timezone(settings.timezone)
    return replace(settings, sources=_named(settings.sources))


def _with_general_settings(source: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    """A source's own values win over the general ones, but its `notify` adds to them."""
    return {
        "record_days": table.get("record_days", 0),
        **source,
        "alarms": table.get("alarms", {}) | source.get("alarms", {}),
        "notify": list(dict.fromkeys([*table.get("notify", ()), *source.get("notify", ())])),
    }


def with_passwords(settings: Settings) -> Settings:
    """Read the files that hold secrets. Commands that connect to nothing need no right to them."""
    for_all = _urls_in(settings.notify_file, "notify")
    sources = []
    for source in settings.sources:
        own = _urls_in(source.notify_file, f"{source.name}_notify")
        notify = tuple(dict.fromkeys([*for_all, *source.notify, *own]))
        sources.append(replace(with_password(source, f"{source.name}_password"), notify=notify))
    heartbeat_url = secret(settings.heartbeat_url, "", "heartbeat_url").strip()
    if heartbeat_url:
        values.check_web_url(heartbeat_url, "heartbeat_url")
    return replace(
        settings,
        mqtt=with_password(settings.mqtt, "mqtt_password"),
        heartbeat_url=heartbeat_url,
        sources=tuple(sources),
    )


def _urls_in(file: str, credential: str) -> list[str]:
    lines = map(str.strip, secret("", file, credential).splitlines())
    urls = [line for line in lines if line and not line.startswith("#")]
    if file and not urls:
        raise ConfigError(f"{file}: it holds no URL; write one on each line")
    return urls


def with_password[Login: (MqttSettings, SourceSettings)](login: Login, credential: str) -> Login:
    return replace(login, password=secret(login.password, login.password_file, credential))


def secret(given: str, file: str, credential: str) -> str:
    """A secret from its file, else as given, else from the systemd credential of that name."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if folder and not (file or given) and Path(folder, credential).exists():
        file = os.path.join(folder, credential)
    return _read_text(Path(file)).strip("\r\n") if file else given


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(_read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(
            f'{path}: not valid TOML: {error}; settings look like name = "text", in straight quotes'
        ) from None
    _prepare(table, Settings, path, "")
    _convert(table, str(path))
    return table


def _prepare(table: dict[str, Any], kind: type[msgspec.Struct], path: Path, within: str) -> None:
    """Refuse unknown keys, and make paths relative to the file, not to wherever we were started."""
    for key, value in table.items():
        if key not in kind.__struct_fields__:
            hint = _nearest_setting(key, kind)
            raise ConfigError(f"{path}: unknown setting {within + key!r}{hint}")
        if key in _TABLES:
            if isinstance(value, dict) and key in ("sources", "format"):
                raise ConfigError(
                    f"{path}: start each entry with [[{within}{key}]], in two brackets"
                )
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, dict):
                    _prepare(inner, _TABLES[key], path, f"{within}{key}.")
        elif key == "notify" and isinstance(value, str):
            table[key] = [value]
        elif isinstance(value, str) and _names_a_file(key, value):
            table[key] = str(path.parent / os.path.expanduser(value))


def _names_a_file(key: str, value: str) -> bool:
    return value not in ("", "default") and (
        key in _PATHS or (key == "input" and values.is_path(value))
    )


def _nearest_setting(key: str, kind: type[msgspec.Struct]) -> str:
    if key in Settings.__struct_fields__:
        return "; it belongs at the top of the file, above any [table]"
    elsewhere = [
        f"{table}.{x}" for table, other in _TABLES.items() for x in other.__struct_fields__
    ]
    return (
        values.suggestion(key, kind.__struct_fields__)
        or values.suggestion(key, elsewhere)
        or f"; known here: {', '.join(kind.__struct_fields__)}"
    )


def _apply_variables(table: dict[str, Any]) -> None:
    places: dict[str, tuple[str, ...]] = {
        x: (x,) for x in Settings.__struct_fields__ if x not in _TABLES
    }
    places |= {
        f"{t}_{x}": (t, x)
        for t in ("mqtt", "alarms", "server", "aws")
        for x in _TABLES[t].__struct_fields__
    }
    known = {_PREFIX + name.upper(): place for name, place in places.items()}
    for variable, text in os.environ.items():
        if variable in known and text:
            *outer, key = known[variable]
            value: object = text.split() if key == "notify" else text
            if key == "home_assistant":
                value = _SWITCHES.get(text.lower(), text)
            (table.setdefault(outer[0], {}) if outer else table)[key] = value
            _convert(table, variable)
        elif variable.startswith(_PREFIX) and variable not in (*known, _PREFIX + "CONFIG"):
            # Container platforms make up variables with our prefix, so only near misses are errors.
            names = [*map(str.upper, places), "CONFIG"]
            if hint := values.suggestion(variable.removeprefix(_PREFIX), names, cutoff=0.75):
                raise ConfigError(
                    f"unknown setting {variable}" + hint.replace("'", "'" + _PREFIX, 1)
                )
            log.warning("%s is not a setting, and is ignored", variable)


def _convert(table: dict[str, Any], origin: str) -> Settings:
    try:
        return msgspec.convert(table, Settings, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at ")
        cause = re.sub(r"`\w+`", lambda word: _TOML_WORDS.get(word[0], word[0]), cause)
        cause = cause.replace("Object missing required field", "it needs")
        if "enum" in cause:
            cause = "expected auto, cpu or cuda"
        raise ConfigError(
            f"{origin}: {place.strip('`$.')}: {cause[0].lower()}{cause[1:]}"
        ) from None


def _source_argument(argument: str) -> dict[str, str]:
    name, equals, rest = argument.partition("=")
    if equals and not re.search("[/:?]", name) and not os.path.exists(argument):
        return {"name": name, "input": rest}
    return {"input": argument}


def _named(sources: tuple[SourceSettings, ...]) -> tuple[SourceSettings, ...]:
    taken: set[str] = set()
    for name in filter(None, (source.name for source in sources)):
        values.check_name(name, "a source's name")
        if name in taken:
            raise ConfigError(f"two sources are named {name!r}")
        taken.add(name)
    if sum(source.input == "-" for source in sources) > 1:
        raise ConfigError("only one source can read standard input")
    named = []
    for source in sources:
        stem = values.default_name(source.input)
        name, number = source.name or stem, 1
        while not source.name and name in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name)
        if source.input.removeprefix("device:") == "":
            raise ConfigError(f"source {name}: the input is empty")
        try:
            b"?".decode(source.title_encoding or "utf-8", "replace")
        except LookupError, UnicodeError:
            raise ConfigError(
                f"source {name}: unknown title_encoding {source.title_encoding!r}"
            ) from None
        values.check_headers(source.headers, f"source {name}: headers")
        named.append(replace(source, name=name))
    return tuple(named)
