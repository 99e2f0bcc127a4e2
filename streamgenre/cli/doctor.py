"""`streamgenre doctor`: tries each part of a set-up, and says how to fix what fails."""

import argparse
import contextlib
import functools
import os
import socket
import urllib.request
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from streamgenre.airtime.ledger import FILE_NAME, check_ledger
from streamgenre.cli.helpers import settings_from
from streamgenre.config import values
from streamgenre.config.load import with_passwords
from streamgenre.config.settings import Settings, SourceSettings
from streamgenre.daemon.instance import METRICS_PORT
from streamgenre.daemon.runtime_config import schedules_for
from streamgenre.errors import ConfigError, LedgerError, StreamgenreError
from streamgenre.model import providers
from streamgenre.model.runtime import Model
from streamgenre.outputs import embedded_broker
from streamgenre.outputs.mqtt import Connector
from streamgenre.outputs.notifications import Target, make_targets, send_heartbeat
from streamgenre.recording.pruning import has_room
from streamgenre.sources import portaudio
from streamgenre.sources.capture import check_source, try_stream


def main(options: argparse.Namespace) -> int:
    try:
        settings = with_passwords(settings_from(options))
        targets = make_targets(settings)
    except StreamgenreError as error:
        _print("FAIL", "settings", str(error))
        return 1
    print("ok    settings")
    failed = False
    for name, check in _checks(settings, targets, send=options.notify):
        try:
            _print("ok", name, check())
        except StreamgenreError as error:
            _print("FAIL", name, str(error).removeprefix(f"{name}: "))
            failed = True
    return int(failed)


def _print(verdict: str, name: str, detail: str) -> None:
    print(f"{verdict:6}{name}: {values.redacted(detail)}", flush=True)


def _checks(
    settings: Settings, targets: list[Target], *, send: bool
) -> Iterator[tuple[str, Callable[[], str]]]:
    general = {
        "model": _model,
        "GPU": _gpu,
        "broker": _broker,
        "metrics": _metrics,
        "ledger": _ledger,
    }
    for name, check in general.items():
        yield name, functools.partial(check, settings)
    for source in settings.sources:
        yield f"source {source.name}", functools.partial(_source, source)
    for target in targets:
        yield f"notify {target.name}", functools.partial(_target, target, send=send)
    if send and not targets:
        yield "notify", _no_target
    if settings.heartbeat_url:
        yield "heartbeat", functools.partial(_heartbeat, settings.heartbeat_url, send=send)


def _model(settings: Settings) -> str:
    providers.require_one_runtime()
    model = Model(settings.model)
    schedules_for(settings, model)
    return f"{model.metadata.name!r}, with {len(model.genres)} genres"


def _gpu(settings: Settings) -> str:
    if settings.provider == "cpu":
        return "not wanted"
    if settings.provider == "auto" and not providers.has_nvidia_driver():
        return "no NVIDIA driver, so the CPU serves, which is enough for a hundred sources"
    try:
        Model(provider="cuda")
    except StreamgenreError as error:
        if settings.provider == "cuda":
            raise
        return f"the CPU serves, because {error}"
    return "CUDA loads"


def _broker(settings: Settings) -> str:
    # An id of our own, because the daemon's would throw a running daemon off.
    login = Connector(settings.broker, replace(settings.mqtt, client_id=""))
    broker = login.broker
    if not settings.broker and not embedded_broker.answers(broker):
        return f"none on {broker}, so the embedded one will serve; a service needs a real one"
    if problem := login.try_once():
        raise ConfigError(
            f"{broker}: {problem}; is the broker running, and is `broker` its address?"
        )
    return f"{broker} accepts the login"


def _metrics(settings: Settings) -> str:
    host, port = values.parse_listen(settings.metrics or f":{METRICS_PORT}", "metrics")
    try:
        socket.create_server((host, port), family=socket.getaddrinfo(host, port)[0][0]).close()
    except OSError as error:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/metrics"
        with contextlib.suppress(Exception), opener.open(url, timeout=2) as response:
            if b"streamgenre_model_info" in response.read(1 << 16):
                return f"a running streamgenre serves {host}:{port}"
        raise ConfigError(
            f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0).lower()}; "
            "set `metrics` to another address"
        ) from None
    return f"{host}:{port} is free"


def _ledger(settings: Settings) -> str:
    folder = values.state_folder(settings.state_dir).absolute()
    path = folder / FILE_NAME
    nearest = next(x for x in (path, *path.parents) if os.path.exists(x))
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise LedgerError(f"{nearest} cannot be written; change its owner, or set `state_dir`")
    if any(source.record_days for source in settings.sources) and not has_room(nearest):
        raise LedgerError(f"the disk of {folder} is too full to record; free some space")
    return f"{path}: {check_ledger(folder)}"


def _target(target: Target, *, send: bool) -> str:
    if not send:
        return "the URL is valid; --notify sends it a test message"
    body = f"This is a test from streamgenre doctor on {socket.gethostname()}. Nothing is wrong."
    if problem := target.send("Test message from streamgenre", body):
        raise ConfigError(f"{problem}; check its URL in `notify`")
    return "it accepted a test message"


def _no_target() -> str:
    raise ConfigError("there is nobody to send a test message to; set `notify`")


def _heartbeat(url: str, *, send: bool) -> str:
    if not send:  # an unasked heartbeat could hide that the daemon is dead
        return "the URL is valid; --notify requests it once"
    if problem := send_heartbeat(url):
        raise ConfigError(f"{problem}; check `heartbeat_url`")
    return "it accepted a heartbeat"


def _source(source: SourceSettings) -> str:
    check_source(source)
    kind = values.kind_of(source.input)
    if kind == "card":
        portaudio.try_input_in_subprocess(source.input, max(source.channels, default=1))
    elif kind == "stream":
        try_stream(source)
    return "not tried" if kind == "stdin" else "delivers audio"
