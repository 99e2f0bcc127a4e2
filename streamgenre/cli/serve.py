"""`streamgenre serve`: the station's web page and the HTTP API."""

import argparse
import logging
import os
import signal
import socket
import sys

from msgspec.structs import replace

from streamgenre.cli.helpers import settings_from
from streamgenre.config.load import secret
from streamgenre.config.settings import ServerSettings
from streamgenre.config.values import parse_listen
from streamgenre.errors import ConfigError, require_extra
from streamgenre.server import sagemaker

log = logging.getLogger(__name__)

_LISTEN = "127.0.0.1:9820"
_GRACE_SECONDS = 5  # a paused player never ends its request by itself
_ENDPOINT_GRACE_SECONDS = 20  # SageMaker kills a container 30 s after SIGTERM


def main(options: argparse.Namespace) -> int:
    require_extra("server", "fastapi", "uvicorn", "python_multipart")
    import uvicorn

    from streamgenre.server.app import make_app
    from streamgenre.server.auth import is_loopback

    settings, usual = settings_from(options), _LISTEN
    token = "" if options.sagemaker else _token(settings.server)
    if options.sagemaker:
        usual = f"0.0.0.0:{os.environ.get('SAGEMAKER_BIND_TO_PORT', 8080)}"
        if settings.model == "default" and (trained := sagemaker.trained_model()):
            settings = replace(settings, model=str(trained))
    host, port = parse_listen(options.listen or settings.server.listen or usual, "listen")
    if not (token or options.sagemaker or is_loopback(host)):
        raise ConfigError(
            f"other machines can reach {host}, so it needs an API token: "
            "set STREAMGENRE_SERVER_TOKEN, or server.token_file"
        )
    app = make_app(settings, token, endpoint=options.sagemaker)
    listener = _listen(host, port)
    log.info(
        "serving at http://%s:%d/", f"[{host}]" if ":" in host else host, listener.getsockname()[1]
    )
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,  # its lines would hold the keys to audio
        server_header=False,
        lifespan="off",
        timeout_graceful_shutdown=_ENDPOINT_GRACE_SECONDS if options.sagemaker else _GRACE_SECONDS,
    )
    # uvicorn raises the signal again once it has ended.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    uvicorn.Server(config).run([listener])
    return 0


def _token(server: ServerSettings) -> str:
    token = secret(server.token, server.token_file, "server_token").strip()
    if server.token_file and not token:
        raise ConfigError(f"{server.token_file}: it holds no token")
    if not (token.isascii() and token.isprintable()):
        raise ConfigError("server.token: an HTTP header can carry only one line of ASCII")
    return token


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    # Connections inherit it. Without it, Nagle's algorithm delays each answer by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
