"""Runs `streamgenre serve` beside the daemon for `run --page`, in a process that ends with it."""

import ctypes
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable

from streamgenre.config.settings import Settings
from streamgenre.config.values import state_folder
from streamgenre.errors import require_extra
from streamgenre.outputs.mqtt import LOCAL_BROKER

log = logging.getLogger(__name__)

PORT = 9820

_LISTENING = "serving at "
_PR_SET_PDEATHSIG = 1


class Page:
    """Starts the page's server.

    Make it before any thread is started, because the child runs Python code between fork and exec.
    """

    def __init__(self, settings: Settings, config_file: str | None) -> None:
        require_extra("server", "fastapi", "uvicorn", "python_multipart")
        command = [sys.executable, "-P", "-m", "streamgenre", "serve"]
        if not settings.server.listen:
            command += ["--listen", f"127.0.0.1:{PORT if _is_free(PORT) else 0}"]
        # Variables, because anyone can read a command line, and `broker` may hold a password.
        shared = {
            "CONFIG": config_file,
            "BROKER": settings.broker or LOCAL_BROKER,
            "MODEL": settings.model,
            "PROVIDER": settings.provider,
            "STATE_DIR": str(state_folder(settings.state_dir)),
        }
        self._process = subprocess.Popen(
            command,
            env=os.environ | {f"STREAMGENRE_{name}": x for name, x in shared.items() if x},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # so that the terminal's signals reach only the daemon
            preexec_fn=_end_with_parent,
        )

    def announce(self, pin: Callable[[str], None]) -> None:
        """Start passing the server's messages to our log. `pin` also gets the one with its URL."""
        threading.Thread(target=self._relay, args=[pin], name="page", daemon=True).start()

    def _relay(self, pin: Callable[[str], None]) -> None:
        for line in map(str.rstrip, self._process.stderr or ()):
            if line.startswith(_LISTENING):
                address = f"the page is at {line.removeprefix(_LISTENING)}"
                log.info("%s", address)
                pin(address)
            else:
                log.warning("page: %s", line)
        pin("")
        log.warning("the page has stopped, with status %d", self._process.wait())


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
