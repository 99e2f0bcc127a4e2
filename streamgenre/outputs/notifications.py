"""Sends alarms to people through Apprise, and a heartbeat to a service that expects one.

Each target has its own thread, so a slow one delays neither the analysis nor the other targets.
The URLs are secrets: logs and metrics name a target by its scheme and its number.
"""

import logging
import re
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamgenre.config.settings import Settings
from streamgenre.config.values import parse_timezone
from streamgenre.errors import ConfigError
from streamgenre.outputs.outbox import Notice, Outbox, compose

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 20
_NOTIFY_TYPES = {"Cleared": "success", "No longer monitored": "warning"}


class Target:
    """One Apprise URL, and the sources whose alarms go to it."""

    def __init__(self, url: str, number: int, sources: Sequence[str]) -> None:
        _silence("apprise", "urllib3")
        import apprise  # here, because it takes 22 MiB

        # By default, messages would link to icons on Apprise's own site.
        asset = apprise.AppriseAsset(
            app_id="streamgenre",
            app_desc="streamgenre",
            app_url="",
            image_url_mask="",
            image_url_logo="",
            interpret_emojis=False,
            async_mode=False,
        )
        try:
            service: Any = apprise.Apprise.instantiate(url.strip(), asset)
        except ValueError:
            service = None
        if service is None:
            raise ConfigError(
                f"notify: URL number {number} is not one that Apprise can use; it looks like "
                "mailtos://HOST?from=ADDRESS&to=ADDRESS, or jsons://HOST/PATH for a webhook"
            )
        if "rto=" not in url:  # with Apprise's 4 s, a slow server would get the message repeatedly
            service.socket_read_timeout = _TIMEOUT_SECONDS
        self.url, self.sources = url, frozenset(sources)
        self.name = f"{url.strip().partition(':')[0].lower()}-{number}"
        self.max_length: int = service.body_maxlen
        self._apprise = apprise.Apprise(service, asset)

    def send(self, title: str, body: str, notify_type: str = "info") -> str:
        """Send a message and wait for the answer. Returns what went wrong, if anything did."""
        try:
            result = self._apprise.notify(body, title, notify_type, body_format="text")
        except Exception as error:  # its thread must live on, and a traceback might quote the URL
            return f"Apprise failed with {type(error).__name__}"
        if result:
            return ""
        # Apprise's own words may quote the URL, so only their gist is passed on.
        said = " ".join(entry.message for entry in result.logs())
        if status := re.search(r"error=([45]\d\d)\b", said):
            return f"it answered HTTP {status[1]}"
        if "connection error" in said.lower():
            return "it cannot be reached, does not answer, or refuses the login"
        return "it did not accept the message"


def make_targets(settings: Settings) -> list[Target]:
    sources: defaultdict[str, list[str]] = defaultdict(list)
    for source in settings.sources:
        for url in source.notify:
            sources[url].append(source.name)
    return [Target(url, number, names) for number, (url, names) in enumerate(sources.items(), 1)]


class TargetStatus(NamedTuple):
    name: str
    ok: bool
    sent: int
    failures: int
    pending: int
    dropped: int


class Notifier:
    """Routes each alarm to its source's targets. No method waits for a target."""

    def __init__(self, node: str) -> None:
        self._node = node
        self._senders: dict[str, _Sender] = {}
        self._standing: dict[tuple[str, str], Notice] = {}

    def configure(self, targets: Sequence[Target], settings: Settings) -> None:
        """Change the targets. Old ones keep their unsent messages; new ones get standing alarms."""
        old, senders = dict(self._senders), {}
        for target in targets:
            sender = old.pop(target.url, None) or _Sender(self._node, target, settings)
            sender.configure(target, settings)
            for notice in self._standing.values():
                sender.add(notice)
            senders[target.url] = sender
        self._senders = senders
        for sender in old.values():
            sender.close()

    def raised(self, source: str, kind: str, message: str, timestamp: float) -> None:
        self._standing[source, kind] = notice = Notice(source, kind, message, timestamp)
        self._route(notice)

    def cleared(
        self, source: str, kind: str, message: str, timestamp: float, *, abandoned: bool
    ) -> None:
        notice = self._standing.pop((source, kind))
        self._route(notice._replace(message=message, ended_at=timestamp, abandoned=abandoned))

    def statuses(self) -> list[TargetStatus]:
        return [sender.status() for sender in self._senders.values()]

    def close(self) -> None:
        """Send what is pending at once, and give up on a target that fails."""
        for sender in self._senders.values():
            sender.close()

    @property
    def finished(self) -> bool:
        return not any(sender.is_alive() for sender in self._senders.values())

    def _route(self, notice: Notice) -> None:
        for sender in self._senders.values():
            sender.add(notice)


class _Sender(threading.Thread):
    """Works through one target's outbox. The lock is never held while a message is sent."""

    def __init__(self, node: str, target: Target, settings: Settings) -> None:
        super().__init__(name="notify", daemon=True)
        self._node, self._outbox = node, Outbox(settings.notify_repeat_seconds)
        self._changed = threading.Condition()
        self._problem, self._sent, self._failures, self._closing = "", 0, 0, False
        self.configure(target, settings)
        self.start()

    def configure(self, target: Target, settings: Settings) -> None:
        with self._changed:
            self._destination, self._zone = target, parse_timezone(settings.timezone)
            self._outbox.repeat_seconds = settings.notify_repeat_seconds
            self._outbox.keep_only(target.sources)
            self._changed.notify()

    def add(self, notice: Notice) -> None:
        if notice.source in self._destination.sources:
            with self._changed:
                self._outbox.add(notice, time.monotonic())
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()

    def status(self) -> TargetStatus:
        counts = self._sent, self._failures, len(self._outbox.pending), self._outbox.dropped
        return TargetStatus(self._destination.name, not self._problem, *counts)

    def run(self) -> None:
        while True:
            with self._changed:
                if not self._wait_until_due():
                    return
                message, target = self._outbox.next_message(), self._destination
            text = compose(message, self._node, self._zone, time.time(), target.max_length)
            problem = target.send(*text, _NOTIFY_TYPES.get(message.heading, "failure"))
            with self._changed:
                if problem:
                    self._outbox.failed(time.monotonic())
                else:
                    self._outbox.sent(message, time.monotonic())
            self._count(problem)
            if problem and self._closing:
                return

    def _wait_until_due(self) -> bool:
        """False if the sender is closed and has nothing left to send."""
        while not self._closing:
            due_at = self._outbox.due_at
            if due_at is not None and due_at <= time.monotonic():
                return True
            self._changed.wait(None if due_at is None else min(due_at - time.monotonic(), 3600))
        return bool(self._outbox.pending)

    def _count(self, problem: str) -> None:
        name = self._destination.name
        if problem and problem != self._problem:
            log.warning("notify %s: %s; trying again", name, problem)
        elif self._problem and not problem:
            log.info("notify %s: messages get through again", name)
        self._problem = problem
        self._failures += bool(problem)
        self._sent += not problem


class Heartbeat:
    """Requests a URL regularly, for as long as the daemon's loop keeps calling `beat`."""

    def __init__(self) -> None:
        self.ok: bool | None = None  # None until a heartbeat has been tried
        self._sent_at = -float("inf")
        self._thread: threading.Thread | None = None

    def beat(self, url: str, interval_seconds: int) -> None:
        if not url:
            self.ok = None
        elif time.monotonic() - self._sent_at >= interval_seconds and not (
            self._thread and self._thread.is_alive()
        ):
            self._sent_at = time.monotonic()
            self._thread = threading.Thread(
                target=self._send, args=[url], name="heartbeat", daemon=True
            )
            self._thread.start()

    def _send(self, url: str) -> None:
        problem = send_heartbeat(url)
        if problem and self.ok is not False:
            log.warning("heartbeat_url: %s; trying again", problem)
        self.ok = not problem


def send_heartbeat(url: str) -> str:
    """Request the URL. Returns what went wrong, if anything did, without quoting the URL."""
    _silence("urllib3")
    import requests

    try:
        with requests.get(
            url, timeout=_TIMEOUT_SECONDS, stream=True, allow_redirects=False
        ) as response:
            status = response.status_code
    except requests.exceptions.SSLError:
        return "its certificate is not trusted"
    except OSError, ValueError:
        return "it cannot be reached, or does not answer"
    return "" if status < 300 else f"it answered HTTP {status}"


def _silence(*libraries: str) -> None:
    """Keep libraries that quote URLs out of our log."""
    for name in libraries:
        logging.getLogger(name).propagate = False
