"""Short stretches of made-up radio to train on: music, talk and noise, joined and degraded."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soxr
from numpy.random import Generator

from offline_train.augment.effects import EFFECTS, gain, unit_power
from offline_train.augment.noises import applause, line_noise
from offline_train.data.clips import SAMPLE_RATE, Clip
from streamgenre.model.file import STATES
from streamgenre.util.arrays import Floats

SECONDS = 16
NO_CLIP = -1
IGNORED = -100  # torch's losses pass over this label

_LENGTH = SECONDS * SAMPLE_RATE
# Each kind of segment, with its share and the state of the clips that it needs.
_KINDS = {
    "music": (0.69, "music"),
    "speech": (0.09, "speech"),
    "talk over music": (0.08, "speech"),
    "noise": (0.05, "noise"),
    "layered noise": (0.05, "noise"),
    "line noise": (0.03, "music"),
    "applause": (0.01, "music"),
}
_MAX_SPEED_CHANGE = {"music": 0.08, "speech": 0.18, "noise": 0.36}
_CHANGE_CHANCE, _JUMP_CHANCE, _GAP_CHANCE = 0.4, 0.12, 0.2
_CLEAN_CHANCE = 0.3  # more clean audio costs accuracy through a room microphone
_FULL_CLIP_SECONDS = 30


class Mixture(NamedTuple):
    """Audio, with labels for each second."""

    audio: Floats
    state: np.ndarray  # an index into STATES
    clip: np.ndarray  # an index into the clips, if the second is of one alone
    position: np.ndarray  # which second of that clip it is
    age: np.ndarray  # the seconds since its song, talk or noise started


def clip_weight(clip: Clip) -> float:
    """A short clip says less about its genre, so it counts less."""
    return min(1.0, clip.seconds / _FULL_CLIP_SECONDS)


class Mixer:
    """Draws mixtures from clips. Most of them go through one of `effects`."""

    def __init__(self, clips: list[Clip], effects: Sequence[str]) -> None:
        self._clips, self._effects = clips, [EFFECTS[name] for name in effects]
        # Rare genres are drawn more often, but not as often as the common ones.
        counts = Counter(genre for clip in clips for genre in clip.track.genres)
        usual = max(counts.values())
        rarity = [
            np.mean([(usual / counts[x]) ** 0.3 for x in c.track.genres] or [1.3]) for c in clips
        ]
        weights = np.array(rarity) * [clip_weight(clip) ** 0.75 for clip in clips]
        states = np.array([clip.track.state for clip in clips])
        self._chances = {x: _normalised(weights * (states == x)) for x in STATES if x in states}
        self._shares = _normalised([share * (x in states) for share, x in _KINDS.values()])

    def __call__(self, rng: Generator) -> Mixture:
        mixture = self._segment(rng)
        if rng.random() < _CHANGE_CHANCE:
            mixture = _joined(mixture, self._segment(rng), rng)
        if self._effects and rng.random() > _CLEAN_CHANCE:
            effect = self._effects[rng.integers(len(self._effects))]
            mixture = mixture._replace(
                audio=np.resize(effect(mixture.audio, SAMPLE_RATE, rng), _LENGTH)
            )
        return mixture

    def _segment(self, rng: Generator) -> Mixture:
        match kind := str(rng.choice(list(_KINDS), p=self._shares)):
            case "talk over music":
                talk, bed = self._excerpt("speech", rng), self._excerpt("music", rng)
                audio = talk.audio + bed.audio * gain(rng.uniform(-24, -5))
                if rng.random() < 0.4:  # as in an advert
                    audio = EFFECTS["compressor"](audio, SAMPLE_RATE, rng)
                return talk._replace(audio=audio, clip=np.full(SECONDS, NO_CLIP))
            case "layered noise":  # there are few clips of noise, and this makes new ones
                first, second = (self._excerpt("noise", rng).audio for _ in range(2))
                first = first[::-1] if rng.random() < 0.3 else first
                return _noise(first + second * gain(rng.uniform(-40, 0)))
            case "line noise":
                return _noise(line_noise(_LENGTH, SAMPLE_RATE, rng))
            case "applause":
                return _noise(applause(_LENGTH, SAMPLE_RATE, rng))
        return self._excerpt(kind, rng)

    def _excerpt(self, state: str, rng: Generator) -> Mixture:
        index = int(rng.choice(len(self._clips), p=self._chances[state]))
        samples = self._clips[index].audio()
        speed = 1.0
        if rng.random() < (0.5 if state == "music" else 0.8):
            speed += round(rng.uniform(-1, 1) * _MAX_SPEED_CHANGE[state], 2)
        length = round(_LENGTH * speed)
        start = rng.integers(len(samples) - length if len(samples) > length else len(samples))
        places = np.arange(start, start + length)
        if rng.random() < _JUMP_CHANCE:  # a song's next section is not a new song
            places[rng.integers(length) :] += rng.integers(len(samples))
        places %= len(samples)  # a short clip repeats
        audio = samples[places]
        if speed != 1:
            audio = np.resize(soxr.resample(audio, length, _LENGTH, "LQ"), _LENGTH)
        audio = unit_power(audio)
        middles = ((np.arange(SECONDS) + 0.5) * SAMPLE_RATE * speed).astype(int)
        audible = _audible(audio)
        return Mixture(
            audio,
            np.where(audible, STATES.index(state), IGNORED),
            np.where(audible, index, NO_CLIP),
            places[middles] // SAMPLE_RATE,
            np.arange(SECONDS),
        )


def _normalised(weights: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.asarray(weights) / np.sum(weights)


def _noise(audio: Floats) -> Mixture:
    audio, no_clip = unit_power(audio), np.full(SECONDS, NO_CLIP)
    state = np.where(_audible(audio), STATES.index("noise"), IGNORED)
    return Mixture(audio, state, no_clip, no_clip, np.arange(SECONDS))


def _audible(audio: Floats) -> np.ndarray:
    """Silence is told by level, so the network need not give it a state."""
    return audio.reshape(SECONDS, -1).std(1) > 3e-3


def _joined(first: Mixture, second: Mixture, rng: Generator) -> Mixture:
    """Cut or cross-fade, now and then with a gap. A second belongs to what fills most of it."""
    change = rng.uniform(2, SECONDS - 2)
    fade = float(rng.choice([0.01, rng.uniform(0.2, 2), rng.uniform(0.2, 3)]))
    gap = rng.uniform(0.5, 4) if rng.random() < _GAP_CHANCE else 0.0
    time = np.arange(_LENGTH, dtype=np.float32) / SAMPLE_RATE
    leaving = ((change - gap - time) / fade + 0.5).clip(0, 1)
    entering = ((time - change) / fade + 0.5).clip(0, 1) * gain(rng.normal(0, 4))
    middles = np.arange(SECONDS) + 0.5
    after = middles > change
    unclear = (middles > change - gap - 0.25) & (middles < change + 0.25)
    return Mixture(
        audio=first.audio * leaving + second.audio * entering,
        state=np.where(unclear, IGNORED, np.where(after, second.state, first.state)),
        clip=np.where(unclear, NO_CLIP, np.where(after, second.clip, first.clip)),
        position=np.where(after, second.position, first.position),
        age=np.where(after, after.cumsum() - 1, first.age),
    )
