"""Audio for tests that need no corpus."""

import functools
import subprocess
import wave

import numpy as np
import soxr

from streamgenre.audio.decode import read_file
from streamgenre.sources.file import DEMO
from tests.support.needs import program

RATE = 48_000
_PARTS = {"classical": (1, 14), "speech": (15.5, 21), "jazz": (24, 38), "electronic": (43, 57)}


@functools.cache
def _demo():
    return np.concatenate([block.samples[0] for block in read_file(DEMO)])


def demo_part(name, seconds, rate=RATE):
    """Mono, repeated to that length."""
    start, end = (int(second * RATE) for second in _PARTS[name])
    return np.resize(soxr.resample(_demo()[start:end], RATE, rate), int(seconds * rate))


def tone(hertz, seconds, rate=RATE, peak=0.5):
    return (peak * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)).astype("f4")


def write_wav(path, samples, rate=RATE):
    """`samples` are (frames,) or (frames, channels)."""
    with wave.open(str(path), "wb") as file:
        file.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).round().astype("<i2").tobytes())
    return path


def ffmpeg(*arguments):
    """The last argument is the output, and is returned."""
    subprocess.run(
        [program("ffmpeg"), "-v", "error", "-nostdin", "-y", *map(str, arguments)], check=True
    )
    return arguments[-1]


def encoded_tone(path, hertz, seconds, *options):
    """The bytes of a sine, in the format that the path's ending and FFmpeg's options ask for."""
    return ffmpeg("-f", "lavfi", "-i", f"sine={hertz}:d={seconds}", *options, path).read_bytes()
