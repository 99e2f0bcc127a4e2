"""Short stretches of made-up radio to train on: music, talk and noise, joined and degraded."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from offline_train.data.store import Clip
from offline_train.systems.streaming.frontend import SAMPLE_RATE
from offline_train.training import effects
from streamgenre.model.runtime import STATES

SECONDS = 16
NO_CLIP = -1
IGNORED = -100

_LENGTH = SECONDS * SAMPLE_RATE
_SPEED_STEPS = 50
_MAX_SPEED_CHANGE = {"music": 4, "speech": 9, "noise": 18}
_CHANGE_CHANCE = 0.35


class Mix(NamedTuple):
    """How often each kind of sound is drawn, and how often it is left unspoilt."""

    shares: dict[str, float]
    clean_chance: float


ROUGH = Mix(
    {"music": 0.70, "speech": 0.10, "talk over music": 0.08, "noise": 0.09, "fault": 0.03}, 0.25
)
# Nearer to what is on air, and with more kinds of noise than the few clips of it hold.
POLISH = Mix(
    {
        "music": 0.62,
        "speech": 0.07,
        "talk over music": 0.04,
        "noise": 0.10,
        "odd noise": 0.15,
        "fault": 0.02,
    },
    0.6,
)


class Piece(NamedTuple):
    """Audio, and for each second: its state, its clip, the second of that clip, and its age."""

    audio: Tensor
    state: Tensor
    clip: Tensor
    position: Tensor
    age: Tensor


class PieceMaker:
    def __init__(self, clips: list[Clip], mix: Mix, device: torch.device) -> None:
        self._clips, self._mix, self._device = clips, mix, device
        self._pools = {
            state: np.flatnonzero([clip.track.state == state for clip in clips]) for state in STATES
        }
        # Rare genres are drawn more often, but not as often as the common ones.
        counts = Counter(genre for clip in clips for genre in clip.track.genres)
        usual = max(counts.values())
        self._weights = np.array(
            [np.mean([(usual / counts[x]) ** 0.5 for x in c.track.genres] or [1.0]) for c in clips]
        )
        needs = {
            "speech": "speech",
            "talk over music": "speech",
            "noise": "noise",
            "odd noise": "noise",
        }
        self._shares = {
            kind: share
            for kind, share in mix.shares.items()
            if kind not in needs or len(self._pools[needs[kind]])
        }

    def __call__(self, rng: Generator) -> Piece:
        piece = self._segment(rng)
        if rng.random() < _CHANGE_CHANCE:
            piece = _joined(piece, self._segment(rng), rng)
        if rng.random() > self._mix.clean_chance:
            piece = piece._replace(audio=effects.degrade(piece.audio, rng))
        return piece

    def _segment(self, rng: Generator) -> Piece:
        shares = np.array(list(self._shares.values()))
        kind = rng.choice(list(self._shares), p=shares / shares.sum())
        no_clip = torch.full((SECONDS,), NO_CLIP)
        if kind == "fault":
            audio = effects.synthetic_noise(torch.empty(_LENGTH, device=self._device), rng)
            state = torch.full((SECONDS,), STATES.index("noise"))
            return Piece(effects.unit_power(audio), state, no_clip, no_clip, torch.arange(SECONDS))
        if kind == "talk over music":
            talk, bed = self._excerpt("speech", rng), self._excerpt("music", rng)
            audio = talk.audio + bed.audio * effects.decibels(rng.uniform(-26, -7))
            return talk._replace(audio=audio, clip=no_clip)
        if kind == "odd noise":
            return self._odd_noise(rng)
        return self._excerpt(str(kind), rng)

    def _odd_noise(self, rng: Generator) -> Piece:
        """Noise stays noise when it is reversed, slowed down or laid over other noise."""
        first, second = self._excerpt("noise", rng), self._excerpt("noise", rng)
        audio = first.audio.flip(0) if rng.random() < 0.3 else first.audio
        length = _LENGTH * int(rng.integers(35, 70)) // _SPEED_STEPS
        audio = effects.unit_power(effects.resized(audio.repeat(2)[:length], _LENGTH))
        if rng.random() < 0.5:
            audio = audio + second.audio * effects.decibels(rng.uniform(-30, 0))
        state = torch.where(_audible(audio), STATES.index("noise"), IGNORED)
        return first._replace(audio=audio, state=state, clip=torch.full((SECONDS,), NO_CLIP))

    def _excerpt(self, state: str, rng: Generator) -> Piece:
        pool = self._pools[state]
        index = rng.choice(pool, p=self._weights[pool] / self._weights[pool].sum())
        clip = self._clips[index]
        samples = clip.audio()
        most = _MAX_SPEED_CHANGE[state] if rng.random() < (0.5 if state == "music" else 0.8) else 0
        speed = _SPEED_STEPS + int(rng.integers(-most, most + 1))
        length = _LENGTH * speed // _SPEED_STEPS
        start = int(rng.integers(len(samples) - length if len(samples) > length else len(samples)))
        excerpt = np.resize(samples, start + length)[start:]  # a short clip repeats
        audio = effects.resized(torch.from_numpy(excerpt).to(self._device), _LENGTH)
        audio = effects.unit_power(audio)

        age = torch.arange(SECONDS)
        position = (start / SAMPLE_RATE + age * speed / _SPEED_STEPS).round().long() % clip.seconds
        audible = _audible(audio)
        states = torch.where(audible, STATES.index(state), IGNORED)
        return Piece(audio, states, torch.where(audible, int(index), NO_CLIP), position, age)


def _audible(audio: Tensor) -> Tensor:
    """Silence is told by level, so the network need not give it a state."""
    return audio.reshape(SECONDS, -1).std(1).cpu() > 3e-3


def _joined(first: Piece, second: Piece, rng: Generator) -> Piece:
    """Cut or cross-fade, now and then with a gap. A second belongs to what fills most of it."""
    change = rng.uniform(2, SECONDS - 2)
    fade = rng.choice([0.01, rng.uniform(0.2, 2)])
    gap = rng.uniform(0.5, 4) if rng.random() < 0.2 else 0.0
    time = torch.arange(_LENGTH, device=first.audio.device) / SAMPLE_RATE
    leaving = ((change - gap - time) / fade + 0.5).clamp(0, 1)
    entering = ((time - change) / fade + 0.5).clamp(0, 1) * effects.decibels(rng.normal(0, 4))
    middles = torch.arange(SECONDS) + 0.5
    after = middles > change
    unclear = (middles > change - gap - 0.25) & (middles < change + 0.25)
    return Piece(
        audio=first.audio * leaving + second.audio * entering,
        state=torch.where(after, second.state, first.state).masked_fill(unclear, IGNORED),
        clip=torch.where(after, second.clip, first.clip).masked_fill(unclear, NO_CLIP),
        position=torch.where(after, second.position, first.position),
        age=torch.where(after, after.cumsum(0) - 1, first.age),
    )
