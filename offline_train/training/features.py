"""Turns examples into the windows that a system reads, once for all folds and runs."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import numpy as np

from offline_train.augment import effects
from offline_train.data.cache import save_array, source_digest
from offline_train.data.excerpts import Sampling, read_excerpts
from offline_train.data.folds import ORIGINAL, Example
from offline_train.errors import DataError
from offline_train.evaluation import conditions
from offline_train.progress import in_threads, progress
from streamgenre.audio.decode import Block
from streamgenre.batch.executor import Executor, run_locally
from streamgenre.errors import AudioError
from streamgenre.model.graphs import Graphs
from streamgenre.util.arrays import Floats

_SECONDS_PER_CALL = 16  # more would overflow a CPU's caches


class Extractor(Protocol):
    """A feature extractor. Its `repr` is part of the cache key, so it must state all settings."""

    @property
    def sample_rate(self) -> int: ...

    @property
    def sampling(self) -> Sampling: ...

    def windows_of(self, seconds: Floats) -> np.ndarray:
        """From an excerpt as (seconds, samples) to an array with a row for each window."""


def feature_file(example: Example, extractor: Extractor) -> Path:
    clip, variant = example
    maker = effects if variant in effects.EFFECTS else conditions
    code = "" if variant == ORIGINAL else source_digest(maker)
    key = (clip.key, repr(extractor), extractor.sampling, variant, code)
    return clip.cache.path("features", *key).with_suffix(".npy")


def read_features(example: Example, extractor: Extractor) -> Floats:
    return np.load(feature_file(example, extractor)).astype(np.float32)


def cache_features(examples: Iterable[Example], extractor: Extractor, executor: Executor) -> None:
    """Compute the features that the cache lacks. Each file is decoded once for all its variants."""
    missing: dict[str, list[Example]] = {}
    for example in dict.fromkeys(examples):
        if not feature_file(example, extractor).exists():
            missing.setdefault(example.clip.key, []).append(example)
    tasks, compute = list(missing.values()), functools.partial(_extract, extractor)
    if executor is not run_locally:
        list(progress(executor(compute, tasks), "Analysing", len(tasks)))
    elif tasks:
        compute(tasks.pop())  # librosa loads and compiles on first use, which is not thread-safe
        in_threads(compute, tasks, "Analysing")


def excerpts_of(example: Example, sample_rate: int, sampling: Sampling) -> list[Floats]:
    return _apply_variant(_decoded(example, sample_rate, sampling), example)


def run_model(graphs: Graphs, seconds: Floats, step: int = 1) -> list[Floats]:
    """A model's outputs (genres, states, embedding) for the full windows of (seconds, samples).

    A window ends every `step` seconds. Audio that is shorter than a window gives one.
    """
    width, context = graphs.metadata.window_seconds, np.zeros((1, graphs.context_size), np.float32)
    parts = [np.zeros((max(0, width - len(seconds)), graphs.encoding_size), np.float32)]
    for start in range(0, len(seconds), _SECONDS_PER_CALL):
        audio = seconds[start : start + _SECONDS_PER_CALL].reshape(1, -1)
        encoded, context = graphs.encode(audio, context)
        parts.append(encoded[0])
    encodings = np.concatenate(parts)
    starts = np.arange(0, len(encodings) - width + 1, step)
    return graphs.predict(encodings[starts[:, None] + np.arange(width)])


def _extract(extractor: Extractor, examples: list[Example]) -> None:
    originals = _decoded(examples[0], extractor.sample_rate, extractor.sampling)
    for example in examples:
        windows = [extractor.windows_of(x) for x in _apply_variant(originals, example)]
        save_array(np.concatenate(windows), feature_file(example, extractor))


def _decoded(example: Example, sample_rate: int, sampling: Sampling) -> list[Floats]:
    try:
        return read_excerpts(example.clip.path, sample_rate, sampling)
    except AudioError as error:
        raise DataError(f"{example.clip.track.file}: {error}") from None


def _apply_variant(excerpts: list[Floats], example: Example) -> list[Floats]:
    """The excerpts after the example's effect or test condition, in whole seconds."""
    clip, variant = example
    if variant == ORIGINAL:
        return excerpts
    rng = np.random.default_rng([*clip.digest.encode(), *variant.encode()])
    sample_rate, results = excerpts[0].shape[1], []
    for seconds in excerpts:
        if variant in effects.EFFECTS:
            samples = effects.EFFECTS[variant](seconds.ravel(), sample_rate, rng)
        else:
            block = conditions.CONDITIONS[variant](Block(seconds.reshape(1, -1), sample_rate), rng)
            samples = conditions.at_rate(block, sample_rate)
        whole = samples[: len(samples) // sample_rate * sample_rate]
        results.append(np.asarray(whole, np.float32).reshape(-1, sample_rate))
    return results
