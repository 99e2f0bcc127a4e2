"""Keeps every wanted sound card open, once each, and shares its channels out to the sources."""

import threading
import time
from typing import Any

import numpy as np

from streamgenre.audio.decode import Block
from streamgenre.audio.preprocessing import SecondCutter
from streamgenre.errors import AudioError
from streamgenre.sources import portaudio
from streamgenre.sources.feed import Feed

QUEUE_SECONDS = 4
STALL_SECONDS = 3.0
RETRY_SECONDS = (0.5, 3.0)


class _OpenCard:
    """Copies one running input stream into the feeds that share it."""

    def __init__(self, device: portaudio.Device, highest_channel: int) -> None:
        self.channels = device.channels_to_open(highest_channel)
        self.feeds: tuple[Feed, ...] = ()
        self._cutter = SecondCutter()
        self._stream = portaudio.open_input(device, self.channels, self._on_block)
        self._sample_rate = int(self._stream.samplerate)
        self._last_block_at = time.monotonic()

    def add(self, feed: Feed) -> None:
        feed.check_channels(self.channels)
        self.feeds += (feed,)

    def start(self) -> None:
        self._stream.start()

    @property
    def is_stalled(self) -> bool:
        return time.monotonic() - self._last_block_at > STALL_SECONDS

    def close(self) -> None:
        self.feeds = ()
        self._stream.close()

    def _on_block(self, samples: np.ndarray, frames: int, times: Any, status: Any) -> None:
        self._last_block_at = time.monotonic()
        block = Block(samples.T.copy(), self._sample_rate)  # PortAudio uses its buffer again
        seconds = list(self._cutter.cut([block]))
        for feed in self.feeds:
            if status.input_overflow:  # PortAudio does not say how much was lost
                feed.overflow_samples += frames
            for second in seconds:
                feed.put(second, max_waiting=QUEUE_SECONDS, timeout=0)


class SoundCards:
    """Opens and reopens sound cards, in a thread, because a frozen sound server makes that hang."""

    def __init__(self) -> None:
        self._wanted: dict[Feed, str] = {}
        self._open: dict[str, _OpenCard] = {}
        self._changed = threading.Event()
        threading.Thread(target=self._run, name="cards", daemon=True).start()

    def add(self, inputs: dict[Feed, str]) -> None:
        """Start capturing. Give all new inputs in one call: each call can interrupt open cards."""
        self._wanted = {f: x for f, x in self._wanted.items() if not f.stopped.is_set()} | inputs
        self._changed.set()

    def _run(self) -> None:
        pause = RETRY_SECONDS[0]
        while True:
            self._changed.clear()
            try:
                self._update()
            except Exception as error:  # PortAudio has many ways to fail, and each may pass
                for feed in self._missing():
                    feed.fail(f"PortAudio failed: {error}")
            pause = min(2 * pause, RETRY_SECONDS[1]) if self._missing() else RETRY_SECONDS[0]
            self._changed.wait(max(pause, STALL_SECONDS / 3))

    def _missing(self) -> dict[Feed, str]:
        served = {feed for card in self._open.values() for feed in card.feeds}
        return {f: x for f, x in self._wanted.items() if f not in served and not f.stopped.is_set()}

    def _update(self) -> None:
        for name, card in list(self._open.items()):
            card.feeds = tuple(feed for feed in card.feeds if not feed.stopped.is_set())
            if card.is_stalled or not card.feeds:
                for feed in card.feeds:
                    feed.fail("the card has stopped delivering audio")
                    feed.reopenings += 1
                self._open.pop(name).close()
        lost = [(f, x) for f, x in self._missing().items() if not self._join_open_card(f, x)]
        # Only a restart of PortAudio shows a card that has come back, and that interrupts the
        # other cards. So while any is open, another process looks first.
        if lost and (not self._open or any(_probe(*source) for source in lost)):
            self._close_all()
            portaudio.refresh()
            self._open_missing()

    def _join_open_card(self, feed: Feed, source_input: str) -> bool:
        """Attach a feed to its card if that is open. True if it was, or can never be, attached."""
        try:
            device = portaudio.find(source_input, portaudio.inputs())
        except AudioError:
            return False
        if (card := self._open.get(device.name)) is None:
            return False
        if card.channels < _highest_channel(feed) <= device.channels:
            return False
        try:
            card.add(feed)
        except AudioError as error:
            feed.fail(str(error))
        return True

    def _open_missing(self) -> None:
        devices = portaudio.inputs()
        groups: dict[portaudio.Device, list[Feed]] = {}
        for feed, source_input in self._missing().items():
            try:
                groups.setdefault(portaudio.find(source_input, devices), []).append(feed)
            except AudioError as error:
                feed.fail(str(error))
        for device, feeds in groups.items():
            try:
                self._open[device.name] = _OpenCard(device, max(map(_highest_channel, feeds)))
            except AudioError as error:
                for feed in feeds:
                    feed.fail(str(error))
                continue
            for feed in feeds:
                self._join_open_card(feed, self._wanted[feed])
            self._open[device.name].start()

    def _close_all(self) -> None:
        while self._open:
            self._open.popitem()[1].close()


def _highest_channel(feed: Feed) -> int:
    return max(feed.channels, default=0) + 1


def _probe(feed: Feed, source_input: str) -> bool:
    try:
        portaudio.try_input_in_subprocess(source_input, _highest_channel(feed))
    except AudioError as error:
        feed.fail(str(error))
        return False
    return True
