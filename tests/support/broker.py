"""A real Mosquitto, and a client that records what it is sent."""

import getpass
import json
import socket
import subprocess
import time

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.support.needs import program
from tests.support.waiting import free_port, listening, until


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = folder / f"mosquitto-{self.port}.conf"
        self._config.write_text(
            f"user {getpass.getuser()}\nset_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )
        self.start()

    def start(self):
        command = [program("mosquitto"), "-c", self._config]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        until(lambda: listening(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def retained(self):
        """What a newcomer is told, by topic under `streamgenre/test/`."""
        with Subscriber(self.port) as newcomer:
            newcomer.client.publish("marker", "end")
            until(lambda: newcomer.values("marker"))
            return {topic: text for topic, text, kept, _ in newcomer.messages if kept}


class Subscriber:
    def __init__(self, port, topic="#", prepare=lambda client: None):
        self.messages = []
        subscribed = []
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.reconnect_delay_set(1, 1)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.on_message = self._on_message
        prepare(self.client)
        self.client.connect("127.0.0.1", port)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.loop_start()
        until(lambda: subscribed)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def values(self, topic):
        return [text for own, text, *_ in self.messages if own == topic]

    def last(self, topic):
        return (self.values(topic) or [None])[-1]

    def objects(self, topic):
        return list(map(json.loads, self.values(topic)))

    def _on_message(self, client, _, message):
        topic = message.topic.removeprefix("streamgenre/test/")
        text = message.payload.decode(errors="replace")
        self.messages.append((topic, text, message.retain, time.time()))
