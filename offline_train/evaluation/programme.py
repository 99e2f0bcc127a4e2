"""Measures of the published genre and state: on whole songs, and on clips joined as on air."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from offline_train.data.clips import Clip
from offline_train.data.excerpts import read_seconds
from offline_train.data.track import Track
from offline_train.evaluation import statistics
from offline_train.evaluation.clips import windows_of
from offline_train.evaluation.conditions import SCORED_SECONDS
from streamgenre.analysis.estimate import NO_GENRE, SILENCE, UNKNOWN, Estimate, most_probable
from streamgenre.analysis.smoother import Smoother, Smoothing
from streamgenre.analysis.window import Window
from streamgenre.audio.decode import Block
from streamgenre.model.runtime import Model

_TRACKS_PER_PROGRAMME = 20
_TALK_CHANCE, _BED_CHANCE, _GAP_CHANCE = 0.3, 0.4, 0.15
_MAX_FADE_SECONDS = 2.0
_MIN_TALK_SECONDS = 6
_RMS, _BED_GAIN = 0.08, 10 ** (-15 / 20)

Observations = list[tuple[Track, Any]]  # a value for each track or change of track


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
    rate = model.metadata.sample_rate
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
    audio = read_seconds(clip.path, rate, SCORED_SECONDS).ravel()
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
    programmes: Iterable[Programme], model: Model, smoothing: Smoothing | None = None
) -> dict[str, Observations]:
    """Run the smoother over programmes. A track's genre counts from its first full window."""
    rows: dict[str, Observations] = defaultdict(list)
    for items, windows in programmes:
        estimates = list(map(Smoother(model.genres, smoothing).update, windows))
        before = None
        for track, start, end in items:
            own = estimates[math.floor(start) : math.floor(end)]
            settled = slice(math.ceil(start) + model.metadata.window_seconds - 1, math.floor(end))
            published = [estimate.genre for estimate in estimates[settled]]
            values: dict[str, Any]
            if track is None:
                values = {"delay to silence": _delay(own, start, (SILENCE,))}
            elif track.state == "speech":
                values = {
                    "delay to speech": _delay(own, start, ("speech",)),
                    "talk published as speech": (sum(x.state == "speech" for x in own), len(own)),
                }
            elif track.is_other:
                values = {
                    "other music published as unknown": (published.count(UNKNOWN), len(published))
                }
            else:
                values = _published_genres(track, published, windows[settled])
                if before and before.genres and set(track.genres).isdisjoint(before.genres):
                    values["delay to a new genre"] = _delay(own, start, track.genres)
            subject = track or before  # a gap always follows a track
            assert subject
            for name, value in values.items():
                rows[name].append((subject, value))
            before = track
    return rows


def observe_songs(
    songs: Iterable[tuple[Track, list[Window]]], model: Model, smoothing: Smoothing | None = None
) -> dict[str, Observations]:
    """Run the smoother over each song from its start, and count from its first full window."""
    rows: dict[str, Observations] = defaultdict(list)
    first = model.metadata.window_seconds - 1
    for track, windows in songs:
        published = [x.genre for x in map(Smoother(model.genres, smoothing).update, windows)][
            first:
        ]
        values = _published_genres(track, published, windows[first:])
        for name, value in (values | {"changes in a song": (_changes(published), 1)}).items():
            rows[name].append((track, value))
    return rows


def _published_genres(track: Track, published: list[str], windows: list[Window]) -> dict[str, Any]:
    named = sum(genre not in (UNKNOWN, NO_GENRE) for genre in published)
    unsmoothed = [most_probable(window.genres) for window in windows]
    return {
        "published genre is right": (sum(x in track.genres for x in published), named),
        "music with a published genre": (named, len(published)),
        "times fewer needless changes": (_changes(unsmoothed), _changes(published)),
    }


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
    "changes in a song": statistics.ratio,
    "delay to a new genre": statistics.median,
    "delay to speech": statistics.median,
    "delay to silence": statistics.median,
}
