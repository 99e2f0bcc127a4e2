"""systemd's notification protocol and watchdog."""

import contextlib
import logging
import os
import socket
import sys
import time


def is_service() -> bool:
    """Whether systemd runs us. INVOCATION_ID is not enough: a desktop's terminals inherit it."""
    return "NOTIFY_SOCKET" in os.environ or (
        "INVOCATION_ID" in os.environ and not sys.stderr.isatty()
    )


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, contextlib.suppress(OSError):
            address = "\0" + address[1:] if address.startswith("@") else address
            link.sendto(message.encode(), socket.MSG_DONTWAIT, address)


class Watchdog:
    """Tells systemd that the loop still runs, as often as the unit asks."""

    def __init__(self) -> None:
        self.interval_seconds = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 / 3 or float("inf")
        self._fed_at = -float("inf")

    def feed(self, status: str) -> None:
        if time.monotonic() - self._fed_at >= min(self.interval_seconds, 10):
            self._fed_at = time.monotonic()
            notify(f"WATCHDOG=1\nSTATUS={status}")


class JournalFormatter(logging.Formatter):
    """Starts each line with the prefix from which the journal takes its priority."""

    def format(self, record: logging.LogRecord) -> str:
        priority = {logging.INFO: 6, logging.WARNING: 4}.get(record.levelno, 3)
        return f"<{priority}>{super().format(record)}"
