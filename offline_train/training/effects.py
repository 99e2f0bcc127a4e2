"""What happens to sound between a master and a listener, drawn at random, on the audio's device."""

import io

import av
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from offline_train.systems.streaming.frontend import SAMPLE_RATE


def degrade(audio: Tensor, rng: Generator) -> Tensor:
    chain = (
        (0.05, _echo),
        (0.22, _room),
        (0.55, _equalise),
        (0.28, _broadcast),
        (0.22, _add_noise),
        (0.10, _codec),
        (0.28, _limit_band),
    )
    for chance, effect in chain:
        if rng.random() < chance:
            audio = effect(unit_power(audio), rng)
    return audio


def unit_power(audio: Tensor) -> Tensor:
    return audio / (audio.square().mean().sqrt() + 1e-9)


def decibels(gain: float) -> float:
    return float(10 ** (gain / 20))


def resized(audio: Tensor, length: int) -> Tensor:
    """Resample to `length`, which changes tempo and pitch together."""
    return audio if len(audio) == length else torch.fft.irfft(torch.fft.rfft(audio), length)


def synthetic_noise(like: Tensor, rng: Generator) -> Tensor:
    """What a broken chain sends: hiss, mains hum, a line-up tone, or several of them."""
    time = torch.arange(len(like), device=like.device, dtype=torch.float64) / SAMPLE_RATE
    hiss = _coloured_noise(like, rng)
    if rng.random() < 0.35:
        return hiss
    if rng.random() < 0.55:
        harmonics = np.arange(1, rng.choice([2, 4, 10, 40]), rng.choice([1, 2]))
        frequencies = rng.choice([50, 60, 100, 120]) * harmonics
        weights = rng.uniform(0.2, 1, len(harmonics)) / harmonics ** rng.uniform(0, 2)
    else:
        frequencies = np.array([rng.choice([400, 440, 1000, 1000, 2 ** rng.uniform(6, 12.8)])])
        weights = np.ones(1)
    tone = torch.zeros_like(like)
    for frequency, weight in zip(frequencies, weights, strict=True):
        tone += weight * torch.sin(2 * np.pi * (time * frequency).frac().float())
    return unit_power(tone) + hiss * decibels(rng.uniform(-90, 0))


def _hertz(audio: Tensor) -> Tensor:
    return torch.fft.rfftfreq(len(audio), 1 / SAMPLE_RATE, device=audio.device).clamp(min=10)


def _filtered(audio: Tensor, response: Tensor) -> Tensor:
    return torch.fft.irfft(torch.fft.rfft(audio) * response, len(audio))


def _white_noise(like: Tensor, rng: Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal(len(like), np.float32)).to(like.device)


def _coloured_noise(like: Tensor, rng: Generator) -> Tensor:
    return unit_power(_filtered(_white_noise(like, rng), _hertz(like) ** rng.uniform(-1, 0.1)))


def _add_noise(audio: Tensor, rng: Generator) -> Tensor:
    return audio + _coloured_noise(audio, rng) * decibels(-rng.uniform(12, 45))


def _echo(audio: Tensor, rng: Generator) -> Tensor:
    delay = int(rng.uniform(0.08, 0.3) * SAMPLE_RATE)
    return audio + sum(0.25**n * F.pad(audio, (n * delay, -n * delay)) for n in (1, 2, 3))


def _equalise(audio: Tensor, rng: Generator) -> Tensor:
    octaves, depth = torch.log2(_hertz(audio) / 1000), rng.uniform(0.5, 3.5)
    curve = rng.normal(0, depth / 3) * octaves
    for _ in range(2):
        curve += rng.normal(0, depth) * torch.cos(octaves * rng.uniform(0.5, 3) + rng.uniform(0, 7))
    return _filtered(audio, torch.exp(curve * (np.log(10) / 20)))


def _limit_band(audio: Tensor, rng: Generator) -> Tensor:
    """A telephone line, AM radio, a low sample rate or a small loudspeaker."""
    hertz = _hertz(audio)
    top = rng.uniform(3400, 3950) if rng.random() < 0.65 else rng.uniform(4000, 7800)
    response = torch.sigmoid((top - hertz) / rng.choice([15, 40, 150]))
    if rng.random() < 0.4:
        response /= (1 + (rng.uniform(80, 350) / hertz) ** int(rng.choice([4, 8]))).sqrt()
    return _filtered(audio, response)


def _room(audio: Tensor, rng: Generator) -> Tensor:
    """A loudspeaker and a microphone some way apart."""
    length = SAMPLE_RATE
    time = torch.arange(length, device=audio.device) / SAMPLE_RATE
    tail = _white_noise(audio[:length], rng) * 1e-3 ** (time / rng.uniform(0.15, 0.9))
    tail = _filtered(tail, 1 / (1 + _hertz(tail) / rng.uniform(2000, 20_000)))
    impulse = tail / tail.norm() * decibels(rng.uniform(-10, 8))
    impulse[0] += 1
    low_cut = (1 + (rng.uniform(30, 200) / _hertz(audio)) ** 4).rsqrt()
    heard = unit_power(_filtered(audio, torch.fft.rfft(impulse, len(audio)) * low_cut))
    return _add_noise(heard, rng) if rng.random() < 0.6 else heard


def _broadcast(audio: Tensor, rng: Generator) -> Tensor:
    """Compression in one band or three, then a limiter."""
    bands = [audio]
    if rng.random() < 0.4:
        low, below_high = (
            _filtered(audio, 1 / (1 + (_hertz(audio) / f) ** 4)) for f in (200, 2500)
        )
        bands = [low, below_high - low, audio - below_high]
    block = 40
    power = F.avg_pool1d(torch.stack(bands)[:, None].square(), block)
    release = int(rng.uniform(0.03, 0.4) * SAMPLE_RATE / block)
    decay = torch.linspace(-4, 0, release, device=audio.device).exp()
    held = (F.pad(power, (release - 1, 0)).unfold(2, release, 1) * decay).amax(3)
    attack = int(rng.integers(1, 6))
    held = F.avg_pool1d(F.pad(held, (attack - 1, 0), "replicate"), attack, 1)
    threshold = decibels(rng.uniform(-25, -5)) ** 2
    gain = (held / threshold).clamp(min=1) ** (-0.5 * (1 - 1 / rng.uniform(3, 20)))
    gain = F.interpolate(gain, len(audio), mode="linear")[:, 0]
    ceiling = decibels(rng.uniform(6, 14))
    return torch.tanh(unit_power((torch.stack(bands) * gain).sum(0)) / ceiling) * ceiling


def _codec(audio: Tensor, rng: Generator) -> Tensor:
    """A real MP3 round trip. This one effect runs on the CPU."""
    samples = (audio / (audio.abs().max() + 1e-9) * 0.8).cpu().numpy()
    frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
    frame.sample_rate = SAMPLE_RATE
    file = io.BytesIO()
    with av.open(file, "w", "mp3") as container:
        stream = container.add_stream("mp3", SAMPLE_RATE, {"compression_level": "7"}, layout="mono")
        stream.bit_rate = int(rng.choice([16_000, 24_000, 32_000]))
        container.mux([*stream.encode(frame), *stream.encode(None)])
    file.seek(0)
    with av.open(file, "r") as container:
        decoded = np.concatenate([x.to_ndarray()[0] for x in container.decode(audio=0)])
    return torch.from_numpy(np.resize(decoded, len(audio))).to(audio.device)
