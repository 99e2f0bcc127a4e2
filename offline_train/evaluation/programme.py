"""Clips joined as on air, and what the smoother makes of them."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offline_train.data.store import Clip
from offline_train.data.track import Track
from offline_train.evaluation import statistics
from offline_train.evaluation.clips import windows_of
from offline_train.evaluation.conditions import SCORED_SECONDS
from offline_train.evaluation.statistics import Figure, bootstrap
from streamgenre.analysis.estimate import NO_GENRE, SILENCE, UNKNOWN, Estimate, likeliest
from streamgenre.analysis.smoother import Smoother, Smoothing
from streamgenre.analysis.window import Window
from streamgenre.audio.decode import Block
from streamgenre.model.runtime import Model

_TRACKS_PER_PROGRAMME = 20
_TALK_CHANCE, _BED_CHANCE, _GAP_CHANCE = 0.3, 0.4, 0.15
_MAX_FADE_SECONDS = 2.0
_MIN_TALK_SECONDS = 6
_RMS, _BED_GAIN = 0.08, 10 ** (-15 / 20)


class Item(NamedTuple):
    """A track, talk, or a gap (no track). It starts in the middle of its cross-fade."""

    track: Track | None
    start: float
    end: float


class Programme(NamedTuple):
    items: list[Item]
    windows: list[Window]


def play_programmes(clips: list[Clip], model: Model, seed: int = 0) -> Iterator[Programme]:
    """Every music clip once, in random order, with talk and gaps between some."""
    rng = np.random.default_rng(seed)
    music = [c for c in clips if c.track.is_other or set(c.track.genres) & set(model.genres)]
    talk = [c for c in clips if c.track.state == "speech" and c.seconds >= _MIN_TALK_SECONDS]
    order = rng.permutation(len(music))
    rate = model.card.sample_rate
    for first in range(0, len(order), _TRACKS_PER_PROGRAMME):
        parts: list[tuple[Track | None, np.ndarray]] = []
        for index in order[first : first + _TRACKS_PER_PROGRAMME]:
            parts.append((music[index].track, _levelled(music[index], rate)))
            if rng.random() < _GAP_CHANCE:
                parts.append((None, np.zeros(int(rng.uniform(4, 8) * rate), np.float32)))
            elif talk and rng.random() < _TALK_CHANCE:
                speaker = talk[rng.integers(len(talk))]
                voice = _levelled(speaker, rate)
                if rng.random() < _BED_CHANCE:
                    bed = _levelled(music[rng.integers(len(music))], rate)
                    voice += _BED_GAIN * np.resize(bed, len(voice))
                parts.append((speaker.track, voice))
        items, audio = _join(parts, rate, rng)
        yield Programme(items, windows_of(Block(audio[None], rate), model))


def _levelled(clip: Clip, rate: int) -> np.ndarray:
    audio = clip.audio()[: SCORED_SECONDS * rate]
    return np.asarray(audio * (_RMS / (audio.std() + 1e-9)))


def _join(
    parts: list[tuple[Track | None, np.ndarray]], rate: int, rng: np.random.Generator
) -> tuple[list[Item], np.ndarray]:
    audio = np.zeros(sum(len(samples) for _, samples in parts), np.float32)
    starts, end, previous = [], 0, None
    for track, samples in parts:
        longest = min(_MAX_FADE_SECONDS * rate, len(samples) / 2)
        fade = int(rng.uniform(0, longest)) if track and previous else 0
        rising = np.linspace(0, 1, fade, dtype=np.float32)
        audio[end - fade : end] *= 1 - rising
        samples[:fade] *= rising
        audio[end - fade : end - fade + len(samples)] += samples
        starts.append((end - fade / 2) / rate)
        end, previous = end - fade + len(samples), track
    spans = pairwise([*starts, end / rate])
    return [Item(track, *span) for (track, _), span in zip(parts, spans, strict=True)], audio[:end]


def observe(
    programmes: Sequence[Programme], model: Model, smoothing: Smoothing | None = None
) -> dict[str, list[object]]:
    """A row per track or change, for each measure."""
    rows: dict[str, list[object]] = {name: [] for name in STATISTICS}
    for items, windows in programmes:
        smoother = Smoother(model.genres, smoothing)
        estimates = [smoother.update(window) for window in windows]
        for before, (track, start, end) in zip([None, *items], items, strict=False):
            own = estimates[math.floor(start) : math.floor(end)]
            settled = slice(math.ceil(start) + model.card.window_seconds - 1, math.floor(end))
            published = [estimate.genre for estimate in estimates[settled]]
            if track is None:
                rows["delay to silence"].append(_delay(own, start, (SILENCE,)))
            elif track.state == "speech":
                rows["delay to speech"].append(_delay(own, start, ("speech",)))
                rows["talk published as speech"].append(
                    (sum(x.state == "speech" for x in own), len(own))
                )
            elif track.is_other:
                rows["other music published as unknown"].append(
                    (published.count(UNKNOWN), len(published))
                )
            else:
                if (
                    before
                    and before.track
                    and before.track.genres
                    and set(track.genres).isdisjoint(before.track.genres)
                ):
                    rows["delay to a new genre"].append(_delay(own, start, track.genres))
                named = sum(genre not in (UNKNOWN, NO_GENRE) for genre in published)
                rows["published genre is right"].append(
                    (sum(x in track.genres for x in published), named)
                )
                rows["music with a published genre"].append((named, len(published)))
                raw = [likeliest(window.genres) for window in windows[settled]]
                rows["times fewer needless changes"].append((_changes(raw), _changes(published)))
    return rows


def measure(rows: dict[str, list[object]]) -> dict[str, Figure | None]:
    return {name: bootstrap(rows[name], statistic) for name, statistic in STATISTICS.items()}


def _delay(estimates: list[Estimate], start: float, wanted: Sequence[str]) -> float:
    """A change that is never followed counts as endless."""
    reached = (x.end_seconds for x in estimates if x.state in wanted or x.genre in wanted)
    return next(reached, math.inf) - start


def _changes(values: Sequence[object]) -> int:
    return sum(a != b for a, b in pairwise(values))


STATISTICS = {
    "published genre is right": statistics.ratio,
    "music with a published genre": statistics.ratio,
    "other music published as unknown": statistics.ratio,
    "talk published as speech": statistics.ratio,
    "times fewer needless changes": statistics.ratio,
    "delay to a new genre": statistics.median,
    "delay to speech": statistics.median,
    "delay to silence": statistics.median,
}
