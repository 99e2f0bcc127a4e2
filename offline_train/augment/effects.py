"""Audio effects for data augmentation: the papers' and those of a broadcast chain.

Each is `effect(samples, sample_rate, rng)` on mono float32 samples. It leaves its input alone and
roughly keeps the level, and only `stretch` changes the length.
"""

import io
from collections.abc import Callable
from functools import partial

import av
import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from scipy import fft
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from streamgenre.errors import ConfigError
from streamgenre.util.arrays import Floats

Effect = Callable[[Floats, int, Generator], Floats]

_NOISE_OF_PEAK = 0.03
_ECHO_SECONDS, _ECHO_GAIN, _ECHOES = 0.25, 0.25, 3
_STRETCH_RATES = (0.9, 1.1)
_VOCODER_FRAME_SECONDS, _VOCODER_OVERLAP = 0.07, 4
_ENVELOPE_RATE = 400  # of the compressor's side chain, in hertz
_LIMITER_RATE = 1000
_MP3_DELAY = 529  # samples of the decoder's delay, which PyAV 19's round trip leaves in


def rms(samples: Floats) -> float:
    return float(np.sqrt(samples @ samples / len(samples))) + 1e-9


def unit_power(samples: Floats) -> Floats:
    return samples / rms(samples)


def gain(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def filtered(samples: Floats, sample_rate: int, response: Callable[[Floats], np.ndarray]) -> Floats:
    """Apply a zero-phase filter. `response` gives its gain at each frequency in hertz."""
    length = fft.next_fast_len(len(samples), real=True)
    hertz = np.arange(length // 2 + 1, dtype=np.float32) * (sample_rate / length)
    spectrum = fft.rfft(samples, length) * response(hertz.clip(min=10))
    return fft.irfft(spectrum, length)[: len(samples)].astype(np.float32, copy=False)


def coloured_noise(length: int, sample_rate: int, rng: Generator) -> Floats:
    """Noise of unit power, with a random slope between brown and white."""
    white, slope = rng.standard_normal(length, np.float32), rng.uniform(-1, 0.1)
    return unit_power(filtered(white, sample_rate, lambda hertz: hertz**slope))


def time_stretch(samples: Floats, sample_rate: int, speed: float) -> Floats:
    """Change the tempo and keep the pitch, with a phase vocoder."""
    frame = 2 ** round(np.log2(sample_rate * _VOCODER_FRAME_SECONDS))
    hop, window = frame // _VOCODER_OVERLAP, np.hanning(frame + 1)[:-1].astype(np.float32)
    padded = np.pad(samples, (frame // 2, 2 * frame), "reflect")
    spectra = fft.rfft(sliding_window_view(padded, frame)[::hop] * window)
    magnitudes = np.abs(spectra)
    phases = np.divide(spectra, magnitudes, out=np.ones_like(spectra), where=magnitudes > 1e-20)

    positions = np.arange(0, len(spectra) - 1, speed)
    before, share = positions.astype(int), (positions % 1).astype(np.float32)[:, None]
    advances = (phases[1:] * phases[:-1].conj())[before[:-1]]
    new_phases = np.cumprod(np.vstack([phases[:1], advances]), 0)
    new_magnitudes = (1 - share) * magnitudes[before] + share * magnitudes[before + 1]
    frames = fft.irfft(new_magnitudes * new_phases) * window

    hops = np.zeros((len(frames) + _VOCODER_OVERLAP, hop), np.float32)
    for n in range(_VOCODER_OVERLAP):
        hops[n : n + len(frames)] += frames[:, n * hop : (n + 1) * hop]
    return unit_power(hops.ravel()[frame // 2 :][: round(len(samples) / speed)]) * rms(samples)


def pitch_shift(samples: Floats, sample_rate: int, semitones: float) -> Floats:
    """Change the pitch and keep the tempo."""
    ratio = 2 ** (semitones / 12)
    stretched = time_stretch(samples, sample_rate, 1 / ratio)
    return np.resize(soxr.resample(stretched, sample_rate * ratio, sample_rate), len(samples))


def _noise(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """Uniform, which gives the 19 dB that the DenseNet paper measured. Gaussian would give 15."""
    uniform = 2 * rng.random(len(samples), np.float32) - 1
    return samples + _NOISE_OF_PEAK * np.abs(samples).max() * uniform


def _echo(samples: Floats, sample_rate: int, _: Generator, delay: float = _ECHO_SECONDS) -> Floats:
    result = samples.copy()
    for repeat in range(1, _ECHOES + 1):
        offset = round(repeat * delay * sample_rate)
        result[offset:] += _ECHO_GAIN**repeat * samples[:-offset]
    return result


def _noisy_echo(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    return _noise(_echo(samples, sample_rate, rng), sample_rate, rng)


def _pitch(choices: tuple[int, ...], samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    return pitch_shift(samples, sample_rate, int(rng.choice(choices)))


def _stretch(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    return time_stretch(samples, sample_rate, rng.choice(_STRETCH_RATES))


def _delay(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    return _echo(samples, sample_rate, rng, rng.uniform(0.08, 0.3))


def _hiss(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    level = rms(samples) * gain(-rng.uniform(12, 45))
    return samples + coloured_noise(len(samples), sample_rate, rng) * level


def _equaliser(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """A random tilt and two ripples, of a few decibels each."""

    def response(hertz: Floats) -> np.ndarray:
        octaves, depth = np.log2(hertz / 1000), rng.uniform(0.5, 3.5)
        decibels = rng.normal(0, depth / 3) * octaves
        for _ in range(2):
            ripple = np.cos(octaves * rng.uniform(0.5, 3) + rng.uniform(0, 7))
            decibels += rng.normal(0, depth) * ripple
        return np.exp(decibels * float(np.log(10) / 20))

    return unit_power(filtered(samples, sample_rate, response)) * rms(samples)


def _band_limit(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """A telephone line, AM radio, a low sample rate or a small loudspeaker."""

    def response(hertz: Floats) -> np.ndarray:
        top = rng.uniform(3400, 3950) if rng.random() < 0.65 else rng.uniform(4000, 7800)
        gains = (1 + np.tanh((top - hertz) / (2 * int(rng.choice([15, 40, 150]))))) / 2
        if rng.random() < 0.4:
            gains /= np.sqrt(1 + (rng.uniform(80, 350) / hertz) ** int(rng.choice([4, 8])))
        return gains

    return filtered(samples, sample_rate, response)


def _room(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """A loudspeaker and a microphone some way apart: reverberation, less bass, and often hiss."""
    time = np.arange(sample_rate, dtype=np.float32) / sample_rate
    tail: Floats = rng.standard_normal(sample_rate, np.float32)
    tail *= 1e-3 ** (time / rng.uniform(0.15, 0.9))
    tail = filtered(tail, sample_rate, lambda hertz: 1 / (1 + hertz / rng.uniform(2000, 20_000)))
    impulse = tail / np.linalg.norm(tail) * gain(rng.uniform(-10, 8))
    impulse[0] += 1

    def response(hertz: Floats) -> np.ndarray:
        low_cut = 1 / np.sqrt(1 + np.square(np.square(rng.uniform(30, 200) / hertz)))
        return fft.rfft(impulse, length) * low_cut

    length = fft.next_fast_len(len(samples) + sample_rate, real=True)  # so no tail wraps round
    heard = filtered(np.pad(samples, (0, sample_rate)), sample_rate, response)[: len(samples)]
    heard = unit_power(heard) * rms(samples)
    return _hiss(heard, sample_rate, rng) if rng.random() < 0.6 else heard


def _compressor(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """A broadcast processor: compression in one band or three, then a soft limiter."""
    whole = unit_power(samples)
    bands = [whole]
    if rng.random() < 0.4:
        low, below_high = (
            filtered(whole, sample_rate, partial(_low_pass, corner)) for corner in (200, 2500)
        )
        bands = [low, below_high - low, whole - below_high]
    block = sample_rate // _ENVELOPE_RATE
    blocks = np.pad(bands, ((0, 0), (0, -len(whole) % block))).reshape(len(bands), -1, block)
    log_power = np.log(np.vecdot(blocks, blocks) / block + 1e-12)
    release = np.arange(log_power.shape[1]) * 4 / (rng.uniform(0.03, 0.4) * _ENVELOPE_RATE)
    envelope = np.exp(_peak_hold(log_power, release))
    envelope = uniform_filter1d(envelope, int(rng.integers(1, 6)), mode="nearest")
    threshold, ratio = gain(rng.uniform(-25, -5)) ** 2, rng.uniform(3, 20)
    gains = ((envelope / threshold).clip(min=1) ** (-0.5 * (1 - 1 / ratio))).astype(np.float32)
    slopes = np.diff(gains, append=gains[:, -1:])
    ramp = np.arange(block, dtype=np.float32) / block
    mixed = (blocks * (gains[..., None] + slopes[..., None] * ramp)).sum(0).ravel()[: len(whole)]
    ceiling = gain(rng.uniform(6, 14))
    return np.asarray(np.tanh(unit_power(mixed) / ceiling) * (ceiling * rms(samples)), np.float32)


def _processor(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """A loud station's processing: the compressor, then a peak limiter that is driven hard."""
    compressed = unit_power(_compressor(samples, sample_rate, rng))
    block = sample_rate // _LIMITER_RATE
    blocks = np.pad(compressed, (0, -len(samples) % block)).reshape(-1, block)
    excess = np.log((np.abs(blocks).max(1) / gain(rng.uniform(0, 8))).clip(min=1))
    release = np.arange(len(blocks)) / (rng.uniform(0.02, 0.2) * _LIMITER_RATE)
    held = _peak_hold(maximum_filter1d(excess, 3), release)
    gains = np.interp(np.arange(len(samples)) / block - 0.5, np.arange(len(held)), np.exp(-held))
    return unit_power(compressed * gains.astype(np.float32)) * rms(samples)


def _peak_hold(log_levels: np.ndarray, release: np.ndarray) -> np.ndarray:
    """Follow each rise at once, and fall no faster than the ramp `release` climbs."""
    return np.maximum.accumulate(log_levels + release, -1) - release


def _low_pass(corner: float, hertz: Floats) -> np.ndarray:
    return 1 / (1 + np.square(np.square(hertz / corner)))


def _mp3(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """A real MP3 round trip, at one to two bits a sample."""
    scale = float(np.abs(samples).max()) / 0.8 + 1e-9
    frame = av.AudioFrame.from_ndarray((samples / scale)[None], "fltp", "mono")
    frame.sample_rate = sample_rate
    file = io.BytesIO()
    with av.open(file, "w", "mp3") as container:
        stream = container.add_stream("mp3", sample_rate, {"compression_level": "7"}, layout="mono")
        stream.codec_context.bit_rate = int(rng.choice([1, 1.5, 2]) * sample_rate)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    file.seek(0)
    with av.open(file, "r", "mp3") as coded:
        decoded = np.concatenate([x.to_ndarray()[0] for x in coded.decode(audio=0)])
    return np.resize(decoded[_MP3_DELAY:], len(samples)).astype(np.float32, copy=False) * scale


_BROADCAST_CHAIN: tuple[tuple[float, Effect], ...] = (
    (0.05, _delay),
    (0.22, _room),
    (0.55, _equaliser),
    (0.28, _compressor),
    (0.22, _hiss),
    (0.10, _mp3),
    (0.28, _band_limit),
)


def degrade(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """What may happen to sound between a master and a listener. Each stage has its own chance."""
    for chance, effect in _BROADCAST_CHAIN:
        if rng.random() < chance:
            samples = effect(samples, sample_rate, rng)
    return samples


EFFECTS: dict[str, Effect] = {
    "noise": _noise,
    "echo": _echo,
    "noisy-echo": _noisy_echo,
    "semitone": partial(_pitch, (1,)),
    "tone": partial(_pitch, (2,)),
    "pitch": partial(_pitch, (-2, -1, 1, 2)),
    "stretch": _stretch,
    "delay": _delay,
    "room": _room,
    "equaliser": _equaliser,
    "compressor": _compressor,
    "processor": _processor,
    "hiss": _hiss,
    "mp3": _mp3,
    "band-limit": _band_limit,
    "broadcast": degrade,
}

_S4 = ("noise", "echo", "noisy-echo")
# The DenseNet paper's sets. Each names the effects that give a training track one copy each.
SETS = {
    "S1": (),
    "S2": ("noise",),
    "S3e": ("noise", "echo"),
    "S3s": ("noise", "semitone"),
    "S4fL": _S4,
    "S4fH": _S4,
    "S5s": (*_S4, "semitone"),
    "S5t": (*_S4, "tone"),
}


def parse_augment(text: str) -> str:
    """Check the value of `--augment`, a set's name or effects joined by +, and normalise it."""
    known = {name.casefold(): name for name in (*SETS, *EFFECTS)}
    words = [known.get(word.strip().casefold(), "") for word in text.split("+")]
    if not all(words) or (len(words) > 1 and SETS.keys() & words):
        raise ConfigError(
            f"--augment {text}: give one of {', '.join(SETS)}, "
            f"or join some of {', '.join(EFFECTS)} with +"
        )
    return "+".join(dict.fromkeys(words))


def effects_of(augment: str) -> tuple[str, ...]:
    return SETS.get(augment, tuple(augment.split("+")))
