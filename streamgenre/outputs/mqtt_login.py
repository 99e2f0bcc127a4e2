"""Reaching a broker and logging in to it."""

import secrets
import ssl
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from streamgenre.config.settings import MqttSettings
from streamgenre.config.values import parse_broker
from streamgenre.errors import ConfigError
from streamgenre.util.tls import client_context

LOCAL_BROKER = "127.0.0.1:1883"

_KEEPALIVE_SECONDS = 4  # a broker that hangs is given up within twice this
_CONNECT_SECONDS = 3
_NO_ANSWER = "it did not answer as an MQTT broker; is it mqtt:// or mqtts://?"


class Login:
    def __init__(self, address: str, settings: MqttSettings) -> None:
        broker = parse_broker(address or LOCAL_BROKER)
        if (settings.ca_file or settings.cert_file) and not broker.tls:
            # Whoever sets them expects encryption, so do not send their password in the clear.
            raise ConfigError("broker: certificates are set, but only an mqtts:// broker uses them")
        self.broker, self._settings = broker, settings
        self.client_id = settings.client_id or f"streamgenre{secrets.token_hex(6)}"
        self.refusal = _NO_ANSWER
        files = settings.ca_file, settings.cert_file, settings.key_file
        self._tls = client_context(*files) if broker.tls else None

    def client(self) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, self.client_id, reconnect_on_failure=False)
        client.connect_timeout = _CONNECT_SECONDS
        if username := self._settings.username or self.broker.username:
            client.username_pw_set(
                username, self._settings.password or self.broker.password or None
            )
        if self._tls:
            client.tls_set_context(self._tls)
        client.on_connect = self._on_connect
        return client

    def connect(self, client: Client) -> None:
        self.refusal = _NO_ANSWER
        client.connect(self.broker.host, self.broker.port, _KEEPALIVE_SECONDS)

    def try_once(self) -> str:
        """What is wrong, if anything. Nothing is published."""
        client = self.client()
        try:
            self.connect(client)
            for _ in range(_CONNECT_SECONDS * 4):
                if client.loop(0.25) or client.is_connected():
                    break
        except OSError as error:
            return describe(error)
        accepted = client.is_connected()
        client.disconnect()
        return "" if accepted else self.refusal

    def _on_connect(self, _: Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        if reason.is_failure:
            self.refusal = f"it refused us ({reason}); check mqtt.username and the password"


def describe(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); see mqtt.ca_file"
    return str(getattr(error, "strerror", None) or error)
