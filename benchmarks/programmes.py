"""Real clips joined into stereo programmes, a broadcast chain, and faults to inject into them."""

import io
from itertools import islice
from typing import NamedTuple

import av
import numpy as np
import soxr
from scipy import ndimage, signal

from streamgenre.audio.decode import Block, decode, read_file

RATE = 44_100
LONGEST_CLIP_SECONDS = 180


def gain(db):
    return np.float32(10) ** (np.float32(db) / 20)


def stereo_clip(file):
    blocks = list(islice(read_file(file), LONGEST_CLIP_SECONDS))
    shape, rate = len(blocks[0].samples), blocks[0].sample_rate
    samples = np.concatenate([x.samples[:2] for x in blocks if len(x.samples) == shape], 1)
    if rate != RATE:
        samples = soxr.resample(samples.T, rate, RATE, "LQ").T
    return np.ascontiguousarray(samples[[0, -1]])


def join(clips, rng, *, levelled):
    """Cut from clip to clip at their own levels, or level them and cross-fade as playout does."""
    if not levelled:
        return np.concatenate(clips, 1)
    audio, end = np.zeros((2, sum(clip.shape[1] for clip in clips)), np.float32), 0
    for clip in clips:
        clip = clip * (gain(-20) / (clip[:, ::16].std() + np.float32(1e-6)))
        fade = int(rng.uniform(0, min(2 * RATE, clip.shape[1] / 4, end)))
        rising = np.linspace(0, 1, fade, dtype=np.float32)
        audio[:, end - fade : end] *= 1 - rising
        clip[:, :fade] *= rising
        audio[:, end - fade : end - fade + clip.shape[1]] += clip
        end += clip.shape[1] - fade
    return audio[:, :end]


def programme(files, seconds, rng):
    """Clips drawn at random, levelled and cross-faded."""
    length, clips = int(seconds * RATE), []
    while sum(clip.shape[1] - 2 * RATE for clip in clips) < length:
        clips.append(stereo_clip(rng.choice(files)))
    return join(clips, rng, levelled=True)[:, :length]


def seconds_of(audio):
    return (Block(audio[:, x : x + RATE], RATE) for x in range(0, audio.shape[1] - RATE + 1, RATE))


def broadcast(audio, codec="mp2", bit_rate=192_000):
    """A gated AGC of up to 12 dB, 4:1 compression, a clipper, and the codec of DAB."""
    step = RATE // 100
    blocks = audio[:, : audio.shape[1] // step * step].reshape(2, -1, step)
    power = np.vecdot(blocks, blocks).mean(0) / step
    slow, fast = (
        10 * np.log10(signal.lfilter([1 / n], [1, 1 / n - 1], power) + 1e-12) for n in (300, 8)
    )
    agc = np.clip(-20 - slow, -12, 12) * np.clip((slow + 60) / 10, 0, 1)
    gains = gain(ndimage.uniform_filter1d(agc + 10 - 0.75 * np.maximum(0, fast + agc + 26), 3))
    ramp = np.linspace(0, 1, step, endpoint=False, dtype=np.float32)
    gains = gains[:, None] + np.diff(gains, append=gains[-1])[:, None] * ramp
    return coded((blocks * gains).reshape(2, -1).clip(-0.8, 0.8), codec, bit_rate)


def coded(audio, codec, bit_rate):
    file = io.BytesIO()
    with av.open(file, "w", "adts" if codec == "aac" else codec) as container:
        stream = container.add_stream(codec, RATE, layout="stereo", bit_rate=bit_rate)
        for second in seconds_of(audio):
            frame = av.AudioFrame.from_ndarray(second.samples.copy(), "fltp", "stereo")
            frame.sample_rate = RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    file.seek(0)
    with av.open(file, "r") as container:
        return np.concatenate([block.samples for block in decode(container)], 1)


# Each fault changes a stretch of stereo audio in place, and says what it did.


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def times(audio):
    return np.arange(audio.shape[1]) / RATE


def hiss(audio, rng, dbfs, corner_hz=20_000):
    pole = np.exp(-2 * np.pi * corner_hz / RATE)
    noise = signal.lfilter([1], [1, -pole], rng.standard_normal(audio.shape, np.float32))
    return noise * (gain(dbfs) / noise.std())


def silence(audio, rng):
    dbfs = rng.uniform(-100, -58)
    audio[:] = hiss(audio, rng, dbfs)
    return f"{dbfs:.0f} dBFS"


def interrupted_silence(audio, rng):
    period, length = rng.uniform(5, 9), log_uniform(rng, 0.002, 1)
    sounding = times(audio) % period > period - length
    beep = gain(rng.uniform(-30, -6)) * np.sin(2 * np.pi * 1000 * times(audio))
    sound = audio if length > 0.3 else beep
    audio[:] = sound * sounding + hiss(audio, rng, rng.uniform(-100, -60))
    return f"{length:.3f} s in every {period:.1f} s"


def drifting_hiss(audio, rng):
    period, depth = log_uniform(rng, 4, 60), rng.uniform(1.5, 4)
    drift = depth * np.sin(2 * np.pi * (times(audio) / period + rng.random()))
    audio[:] = hiss(audio, rng, -55.5, log_uniform(rng, 500, 20_000)) * gain(drift)
    return f"±{depth:.1f} dB in {period:.0f} s"


def noise(audio, rng):
    dbfs, corner_hz = rng.uniform(-50, -20), log_uniform(rng, 300, 20_000)
    audio[:] = hiss(audio, rng, dbfs, corner_hz)
    return f"{dbfs:.0f} dBFS, up to {corner_hz:.0f} Hz"


def tone(audio, rng):
    dbfs, hz = rng.uniform(-45, -12), rng.choice([50, 60, 440, 997, 1000])
    harmonics = range(1, 8, 2) if hz < 100 else [1]
    wave = sum(np.sin(2 * np.pi * hz * n * times(audio)) / n for n in harmonics)
    audio[:] = gain(dbfs + 3) * wave + hiss(audio, rng, dbfs - rng.uniform(25, 60))
    return f"{hz} Hz at {dbfs:.0f} dBFS"


def loop(audio, rng):
    length = int(log_uniform(rng, 0.03, 10) * RATE)
    # A loop of a pause would be dead air.
    pieces = (audio[:, x : x + length] for x in range(0, audio.shape[1] - length, length))
    piece = next(x for x in pieces if x.std() > audio[:, ::16].std() / 3)
    audio[:] = np.tile(piece, audio.shape[1] // length + 1)[:, : audio.shape[1]]
    return f"{length / RATE:.3f} s"


def gaps(audio, rng):
    length, share = log_uniform(rng, 0.5, 4), log_uniform(rng, 0.1, 0.6)
    jitter, start = rng.choice([0, 0.4]), 0.0
    while start * RATE < audio.shape[1]:
        audio[:, int(start * RATE) : int((start + length) * RATE)] = 0
        start += length + (length / share - length) * (1 - rng.uniform(0, jitter))
    audio += hiss(audio, rng, rng.uniform(-110, -75))
    return f"{length:.1f} s, {share:.0%} of the time"


def attenuation(audio, rng):
    db = rng.uniform(25, 35)
    audio *= gain(-db)
    return f"{db:.0f} dB"


def inverted_leg(audio, rng):
    audio[rng.integers(2)] *= -1
    return ""


def dead_leg(audio, rng):
    dbfs = rng.uniform(-100, -65)
    audio[rng.integers(2)] = hiss(audio, rng, dbfs)[0]
    return f"{dbfs:.0f} dBFS"


def overload(audio, rng):
    dbfs = rng.uniform(-3, 6)
    audio[:] = (audio * (gain(dbfs) / audio.std())).clip(-1, 1)
    return f"driven to {dbfs:+.0f} dBFS"


class Fault(NamedTuple):
    """`kinds` are the alarms that describe it. An `upstream` fault is processed too."""

    inject: object
    kinds: tuple[str, ...]
    limit_seconds: int
    upstream: bool


FAULTS = {
    "silence": Fault(silence, ("dead_air",), 12, False),
    "silence with clicks or beeps": Fault(interrupted_silence, ("dead_air",), 75, False),
    "drifting hiss": Fault(drifting_hiss, ("dead_air", "no_programme"), 75, False),
    "noise": Fault(noise, ("no_programme",), 75, True),
    "tone or hum": Fault(tone, ("no_programme",), 75, True),
    "loop": Fault(loop, ("stuck",), 60, True),
    "gaps": Fault(gaps, ("dropouts",), 60, False),
    # Far enough down, a programme is under the threshold of dead air.
    "attenuation": Fault(attenuation, ("low_level", "dead_air"), 90, False),
    "inverted leg": Fault(inverted_leg, ("phase_reversed",), 60, True),
    "dead leg": Fault(dead_leg, ("channel_dead",), 30, False),
    "overload": Fault(overload, ("clipping",), 30, False),
}
