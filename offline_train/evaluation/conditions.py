"""The ways in which test audio is degraded. They share no code with training's augmentation."""

import io
from collections.abc import Callable
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import av.filter
import numpy as np
import soxr
from scipy import signal

from streamgenre.audio.decode import Block, decode, read_file
from streamgenre.audio.preprocessing import Preprocessor, SecondCutter
from streamgenre.util.arrays import Floats

SCORED_SECONDS = 60
SHORT_SECONDS = 10

_BROADCAST_RATE, _TELEPHONE_RATE, _ROOM_RATE = 44_100, 8_000, 16_000
_BROADCAST_FILTERS = (
    ("acompressor", "threshold=0.03:ratio=10:attack=5:release=150:makeup=12"),
    ("alimiter", "limit=0.7:attack=2:release=40"),
    ("aformat", "sample_fmts=fltp"),
)

Condition = Callable[[Block, np.random.Generator], Block]


def first_minute(file: Path) -> Block:
    return read_mono(file, SCORED_SECONDS)


def read_mono(file: Path, max_seconds: int) -> Block:
    """A file's first whole seconds in mono, at its own rate."""
    seconds = list(islice(SecondCutter().cut(read_file(file)), max_seconds))
    rate = seconds[0].sample_rate
    condition = Preprocessor(rate)
    return Block(np.concatenate([condition(second)[0] for second in seconds])[None], rate)


def at_rate(audio: Block, rate: int) -> Floats:
    samples: Floats = soxr.resample(audio.samples[0], audio.sample_rate, rate)
    return samples


def quiet(audio: Block, _: np.random.Generator) -> Block:
    """30 dB down, in 16 bits."""
    return Block((audio.samples * (32768 * 10 ** (-30 / 20))).round() / 32768, audio.sample_rate)


def broadcast(audio: Block, _: np.random.Generator) -> Block:
    """FFmpeg's compressor at 10:1 from −30 dBFS, its limiter, and MP3 at 64 kbit/s."""
    frame = av.AudioFrame.from_ndarray(at_rate(audio, _BROADCAST_RATE)[None], "fltp", "mono")
    frame.sample_rate, frame.time_base, frame.pts = _BROADCAST_RATE, Fraction(1, _BROADCAST_RATE), 0
    graph = av.filter.Graph()
    source = graph.add_abuffer(None, _BROADCAST_RATE, "fltp", "mono", time_base=frame.time_base)
    filters = [graph.add(*settings) for settings in _BROADCAST_FILTERS]
    graph.link_nodes(source, *filters, graph.add("abuffersink")).configure()
    graph.push(frame)
    processed = graph.pull()
    assert isinstance(processed, av.AudioFrame)
    file = io.BytesIO()
    with av.open(file, "w", "mp3") as container:
        stream = container.add_stream("mp3", _BROADCAST_RATE, layout="mono", bit_rate=64_000)
        container.mux([*stream.encode(processed), *stream.encode(None)])
    file.seek(0)
    with av.open(file, "r") as coded:
        return Block(np.concatenate([block.samples for block in decode(coded)], 1), _BROADCAST_RATE)


def short(audio: Block, _: np.random.Generator) -> Block:
    """The middle ten seconds."""
    length = SHORT_SECONDS * audio.sample_rate
    start = max(0, audio.samples.shape[1] - length) // 2
    return Block(audio.samples[:, start : start + length], audio.sample_rate)


def telephone(audio: Block, rng: np.random.Generator) -> Block:
    return Block(at_rate(short(audio, rng), _TELEPHONE_RATE)[None], _TELEPHONE_RATE)


def room(audio: Block, rng: np.random.Generator) -> Block:
    """RT60 of 0.5 s as loud as the direct sound, 100 Hz to 7 kHz, and noise 25 dB down."""
    time = np.arange(_ROOM_RATE // 2) / _ROOM_RATE
    impulse = rng.standard_normal(len(time)) * 1e-3 ** (time / 0.5) * (time > 0.005)
    impulse /= np.linalg.norm(impulse)
    impulse[0] = 1
    dry = at_rate(short(audio, rng), _ROOM_RATE)
    band = signal.butter(2, (100, 7000), "bandpass", fs=_ROOM_RATE, output="sos")
    heard = signal.sosfilt(band, signal.fftconvolve(dry, impulse)[: len(dry)]) / 2
    heard += rng.standard_normal(len(heard)) * heard.std() * 10 ** (-25 / 20)
    return Block(heard.astype(np.float32)[None], _ROOM_RATE)


CONDITIONS: dict[str, Condition] = {
    "clean": lambda audio, _: audio,
    "broadcast chain": broadcast,
    "-30 dB": quiet,
    "10 s, clean": short,
    "10 s, telephone band": telephone,
    "10 s, room microphone": room,
}
