"""Stands in for sounddevice. The JSON file named by FAKE_CARDS lists what is plugged in.

As in PortAudio, the list of devices is read only on initialising, which closes every stream.
"""

import json
import os
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

_FILE = Path(os.environ["FAKE_CARDS"])
_SPEED = 4
_streams = []
default = SimpleNamespace(device=[-1, -1])


class PortAudioError(Exception):
    pass


def _plugged_in():
    return json.loads(_FILE.read_text())


def _initialize():
    global _devices
    _devices = _plugged_in()
    default.device[0] = 0 if _devices else -1


def _terminate():
    while _streams:
        _streams.pop().close()


def query_devices():
    return [
        {"name": x["name"], "max_input_channels": x["channels"], "default_samplerate": 44_100.0}
        for x in _devices
    ]


class InputStream:
    """Cards take only 48 kHz and all their channels."""

    def __init__(self, *, device, channels, samplerate, dtype, blocksize, callback):
        self._name, self.samplerate = _devices[device]["name"], samplerate
        card = self._card()
        if (
            card is None
            or card.get("busy")
            or any(x._name == self._name and x._open for x in _streams)
        ):
            raise PortAudioError(
                "Error opening InputStream: Device unavailable [PaErrorCode -9985]"
            )
        if (samplerate, channels) != (48_000, card["channels"]):
            raise PortAudioError(
                "Error opening InputStream: Invalid sample rate [PaErrorCode -9997]"
            )
        self._blocks = np.load(card["audio"]).reshape(-1, blocksize, channels)
        self._callback, self._open = callback, True
        _streams.append(self)
        with _FILE.with_suffix(".opened").open("a") as log:
            print(self._name, file=log)

    def start(self):
        threading.Thread(target=self._run, daemon=True).start()

    def close(self):
        self._open = False

    def _card(self):
        return next((card for card in _plugged_in() if card["name"] == self._name), None)

    def _run(self):
        count = 0
        while self._open and (card := self._card()):
            block = self._blocks[count % len(self._blocks)]
            status = SimpleNamespace(input_overflow=card.get("overflows") and count % 3 == 0)
            self._callback(block, len(block), None, status)
            time.sleep(len(block) / self.samplerate / card.get("speed", _SPEED))
            count += 1


_initialize()
