"""Default names and ports that differ between daemons on one machine."""

import itertools
import socket
import sys

from streamgenre.config.values import as_name

METRICS_PORT = 9822


class Instance:
    """Numbers this daemon, from 1. A socket's name holds the number until the process ends."""

    def __init__(self) -> None:
        self._claim = socket.socket(socket.AF_UNIX)
        self._number = (
            next(filter(self._take, itertools.count(1))) if sys.platform == "linux" else 1
        )

    @property
    def node(self) -> str:
        host = as_name(socket.gethostname().partition(".")[0])
        return host if self._number == 1 else f"{host}-{self._number}"

    @property
    def metrics(self) -> str:
        return f"127.0.0.1:{METRICS_PORT + self._number - 1}"

    def release(self) -> None:
        self._claim.close()

    def _take(self, number: int) -> bool:
        try:
            self._claim.bind(f"\0streamgenre-{number}")
        except OSError:
            return number == 100  # binding is forbidden here, or a hundred are enough
        return True
