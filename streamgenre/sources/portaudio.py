"""Sound cards through PortAudio. Run as a program, this tries one card in a process of its own."""

import math
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from streamgenre.errors import AudioError, ConfigError

_WITHOUT_A_CARD = "files, URLs and 'demo' work without one"
NO_CARD = f"no sound card with an input was found; {_WITHOUT_A_CARD}"
_TRY_SECONDS = 6
_BLOCKS_PER_SECOND = 2  # each one wakes two threads, which is most of what capturing costs
_OTHER_RATES = (48_000, 44_100)
# ALSA's plug-ins claim this many channels or more, and make up all that are not there.
_PLUGIN_CHANNELS = 32


class Device(NamedTuple):
    number: int
    name: str
    channels: int
    sample_rate: int
    is_default: bool

    def channels_to_open(self, highest_wanted: int) -> int:
        if self.channels >= _PLUGIN_CHANNELS and "(hw:" not in self.name:
            return min(self.channels, max(2, highest_wanted))
        return self.channels


def library() -> Any:
    """The module `sounddevice`. Importing it starts PortAudio, and fails where that is missing."""
    try:
        import sounddevice
    except OSError:
        raise ConfigError(
            f"a sound card needs PortAudio: install libportaudio2; {_WITHOUT_A_CARD}"
        ) from None
    return sounddevice


def refresh() -> None:
    """Restart PortAudio, which lists devices only when it starts. This closes every stream."""
    sounddevice = library()
    # sounddevice has no public way to do this, so pyproject.toml bounds its version.
    if getattr(sounddevice, "_initialized", 1):
        sounddevice._terminate()
    sounddevice._initialize()


def inputs() -> list[Device]:
    sounddevice = library()
    default = sounddevice.default.device[0]
    return [
        Device(n, x["name"], x["max_input_channels"], int(x["default_samplerate"]), n == default)
        for n, x in enumerate(sounddevice.query_devices())
        if x["max_input_channels"] > 0
    ]


def find(source_input: str, devices: Sequence[Device]) -> Device:
    """Find an input by its name, or else by part of it. Numbers change, so they are not used."""
    if not devices:
        raise AudioError(NO_CARD)
    wanted = source_input.removeprefix("device:").casefold()
    if source_input == "default":
        found = [device for device in devices if device.is_default]
    else:
        found = [device for device in devices if device.name.casefold() == wanted]
        found = found or [device for device in devices if wanted in device.name.casefold()]
    if len(found) == 1:
        return found[0]
    names = ", ".join(repr(device.name) for device in found or devices)
    if found:
        raise AudioError(f"{source_input!r} matches several inputs: {names}")
    raise AudioError(f"no input matches {source_input!r}; there are {names}")


def open_input(device: Device, channels: int, callback: Callable[..., None]) -> Any:
    """Open a stream, not yet started. Its blocks divide a second, so none delays a second's end."""
    sounddevice = library()
    errors = []
    for rate in dict.fromkeys((device.sample_rate, *_OTHER_RATES)):
        try:
            return sounddevice.InputStream(
                device=device.number,
                channels=channels,
                samplerate=rate,
                dtype="float32",
                blocksize=rate // math.gcd(rate, _BLOCKS_PER_SECOND),
                callback=callback,
            )
        except sounddevice.PortAudioError as error:
            errors.append(error)
    raise AudioError(f"{device.name!r} does not open: {errors[0]}; another program may hold it")


def try_input_in_subprocess(source_input: str, highest_channel: int) -> None:
    """Raise unless the card delivers audio. Another process tries, so a hang costs us nothing."""
    command = [sys.executable, "-P", "-m", __name__, source_input, str(highest_channel)]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=_TRY_SECONDS)
    except subprocess.TimeoutExpired:
        raise AudioError("the card does not answer") from None
    if result.returncode:
        raise AudioError(result.stdout.strip() or "the card does not open")


def _try_input(source_input: str, highest_channel: int) -> None:
    device = find(source_input, inputs())
    if highest_channel > device.channels:
        raise AudioError(f"it has {device.channels} channels, so no channel {highest_channel}")
    heard = threading.Event()
    stream = open_input(device, device.channels_to_open(highest_channel), lambda *_: heard.set())
    stream.start()
    if not heard.wait(2):
        raise AudioError(f"{device.name!r} opens, but delivers no audio")
    stream.close()


if __name__ == "__main__":
    try:
        _try_input(sys.argv[1], int(sys.argv[2]))
    except (AudioError, ConfigError) as error:
        print(error, flush=True)
        sys.exit(1)
