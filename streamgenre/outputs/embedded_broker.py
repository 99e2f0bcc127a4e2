"""A broker inside the daemon, on loopback, for a first run on a machine that has none."""

import asyncio
import logging
import socket
import threading
from typing import Any

from streamgenre.config.values import Broker

log = logging.getLogger(__name__)


def answers(broker: Broker) -> bool:
    try:
        socket.create_connection((broker.host, broker.port), 1).close()
    except OSError:
        return False
    return True


def start(address: Broker) -> None:
    """Serve until the process ends. If the port was taken meanwhile, its taker is our broker."""
    started = threading.Event()
    thread = threading.Thread(
        target=lambda: asyncio.run(_serve(address, started)), name="broker", daemon=True
    )
    thread.start()
    started.wait(10)


async def _serve(address: Broker, started: threading.Event) -> None:
    from amqtt.broker import Broker as Amqtt
    from amqtt.errors import BrokerError

    class FixedBroker(Amqtt):  # type: ignore[misc]
        """Overrides a private method, so pyproject.toml bounds amqtt's version."""

        async def _publish_retained_messages_for_subscription(
            self, subscription: tuple[str, int], session: Any
        ) -> None:
            # amqtt calls this on each connect for every client's subscriptions, not only its own.
            if any(owner is session for owner, _ in self.subscriptions.get(subscription[0], ())):
                await super()._publish_retained_messages_for_subscription(subscription, session)

    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    configuration: dict[str, Any] = {
        "listeners": {"default": {"type": "tcp", "bind": str(address)}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        "session_expiry_interval": 60,
    }
    try:
        await FixedBroker(configuration).start()
    except BrokerError:
        return
    finally:
        started.set()
    log.info("no broker answers on %s, so the embedded one serves there", address)
    await asyncio.Event().wait()
