"""Settings that are written as text: names, addresses, inputs and time zones."""

import difflib
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import tzinfo
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo, available_timezones

from streamgenre.errors import ConfigError

Kind = Literal["card", "stream", "file", "stdin"]

_MAX_NAME_LENGTH = 64
_STREAM_FILES = (".sdp", ".pls", ".m3u", ".m3u8", ".xspf", ".asx")
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


class Broker(NamedTuple):
    host: str
    port: int
    tls: bool = False
    username: str = ""
    password: str = ""

    def __repr__(self) -> str:
        return f"{self.host}:{self.port}"


def suggestion(word: str, choices: Iterable[str], *, cutoff: float = 0.6) -> str:
    spellings = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(word.casefold(), spellings, 1, cutoff)
    return f"; did you mean {spellings[near[0]]!r}?" if near else ""


def redacted(text: str) -> str:
    """Hide the login and the query of any URL in the text, even of a mistyped one."""
    if "@" in text:  # a password may itself hold '@', '/' or spaces, so hide up to the last '@'
        text = re.sub(r"(?<=://)[^/\s]*(?::.*)?@", "***@", text)
        text = re.sub(r"(?<![^/\s'=])[^/\s'=]*:(?![/\s]).*@", "***@", text)
    return re.sub(r"\?\S+=\S*", "?***", text)


def kind_of(source_input: str) -> Kind:
    if source_input == "default" or source_input.startswith("device:"):
        return "card"
    if source_input == "-":
        return "stdin"
    describes_a_stream = source_input.lower().endswith(_STREAM_FILES)
    return "stream" if _URL.match(source_input) or describes_a_stream else "file"


def is_path(source_input: str) -> bool:
    special = source_input == "demo" or _URL.match(source_input)
    return kind_of(source_input) in ("file", "stream") and not special


def as_name(text: str) -> str:
    """A name that suits a topic, with room for a number that tells equal ones apart."""
    kept = "".join(x if unicodedata.category(x)[0] in "LMN" or x in "._" else " " for x in text)
    return "-".join(kept.split())[: _MAX_NAME_LENGTH - 8].strip("-.") or "source"


def default_name(source_input: str) -> str:
    if _URL.match(source_input):  # the rest of a URL may hold a token
        return as_name(url_host(source_input, "a source's input"))
    if kind_of(source_input) == "card":
        return as_name(source_input.removeprefix("device:"))
    if source_input == "-":
        return "stdin"
    # What is not a file may be a URL that lacks its scheme.
    path = source_input if os.path.exists(source_input) else redacted(source_input)
    return as_name(Path(path).stem)


def check_name(name: str, setting: str) -> None:
    fits = 0 < len(name) <= _MAX_NAME_LENGTH and name == name.strip()
    if not (fits and name.isprintable()) or re.search("[/+#]", name):
        raise ConfigError(
            f"{setting}: {redacted(name)!r} cannot be part of an MQTT topic; "
            f"use up to {_MAX_NAME_LENGTH} printable characters, without '/', '+' and '#'"
        )


def check_headers(headers: Mapping[str, str], setting: str) -> None:
    """Refuse what HTTP cannot carry. A value may be a token, so no message repeats it."""
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ConfigError(f'{setting}: write each one as Name = "value", with a plain name')
        if not re.fullmatch(r"([!-~]([\t -~]*[!-~])?)?", value):
            raise ConfigError(
                f"{setting}: {name} must be one line of ASCII text, with no space at either end"
            )


def url_host(url: str, setting: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and parts.hostname.encode("idna"):
            return parts.hostname
    except ValueError:
        pass
    raise ConfigError(
        f"{setting}: not a URL with a host and a valid port; "
        "in a password, write '/', '?' and '#' as %2F, %3F and %23"
    )


def check_web_url(url: str, setting: str) -> None:
    if not url.lower().startswith(("http://", "https://")):
        raise ConfigError(f"{setting}: it must start with http:// or https://")
    url_host(url, setting)


def parse_broker(text: str) -> Broker:
    url = text if _URL.match(text) else f"mqtt://{text}"
    host, parts = url_host(url, "broker"), urlsplit(url)
    if parts.scheme not in ("mqtt", "mqtts"):
        raise ConfigError(
            f"broker: use mqtt://HOST:PORT or mqtts://HOST:PORT, not {parts.scheme}://"
        )
    tls = parts.scheme == "mqtts"
    login = unquote(parts.username or ""), unquote(parts.password or "")
    return Broker(host, parts.port or (8883 if tls else 1883), tls, *login)


def parse_listen(text: str, setting: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and int(port) < 65536):
        raise ConfigError(f"{setting}: {text!r} is not HOST:PORT, such as 127.0.0.1:9822")
    return host.strip("[]") or "127.0.0.1", int(port)


def parse_timezone(name: str) -> tzinfo | None:
    """The named zone, or None for the machine's own, as in `datetime`."""
    try:
        return ZoneInfo(name) if name else None
    except KeyError, ValueError, OSError:
        hint = suggestion(name, available_timezones()) or "; use a name such as Europe/Berlin"
        raise ConfigError(f"timezone: {name!r} is not known{hint}") from None


def state_folder(setting: str) -> Path:
    if named := setting or os.environ.get("STATE_DIRECTORY", "").partition(":")[0]:
        return Path(named)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "streamgenre"
