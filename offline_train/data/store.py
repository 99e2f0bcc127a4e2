"""The integrity check: decode every track once, as the daemon would, and keep it on disk."""

import hashlib
import json
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import av
import numpy as np
from tqdm import tqdm

from offline_train.data.table import tidy_name
from offline_train.data.track import Track, genres_of
from offline_train.errors import DataError
from streamgenre.analysis.window import SILENCE_DBFS
from streamgenre.arrays import Floats
from streamgenre.audio.conditioner import Conditioner
from streamgenre.audio.decode import read_file
from streamgenre.audio.ring import SecondCutter
from streamgenre.errors import AudioError

log = logging.getLogger(__name__)

MAX_SECONDS = 120
MIN_SECONDS = 2
MAX_SKIPPED_RATIO = 0.25


@dataclass(frozen=True)
class Clip:
    """A track that decodes. `digest` is of its samples, so copies under other names share it."""

    track: Track
    cache: Path
    seconds: int
    digest: str

    def audio(self) -> Floats:
        samples: Floats = np.load(self.cache).astype(np.float32)
        return samples


def load_clips(tracks: list[Track], folder: Path, sample_rate: int) -> list[Clip]:
    """Skip and list what does not decode. Fail if too much does not, or if a label is lost."""
    folder.mkdir(parents=True, exist_ok=True)

    def attempt(track: Track) -> Clip | str:
        try:
            return _load(track, folder, sample_rate)
        except AudioError as error:
            return f"{track.file}: {error}"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(tqdm(pool.map(attempt, tracks), "checking", len(tracks), disable=None))
    clips = [result for result in results if isinstance(result, Clip)]
    skipped = [result for result in results if isinstance(result, str)]
    if len(skipped) > MAX_SKIPPED_RATIO * len(tracks):
        raise DataError(
            f"{len(skipped)} of {len(tracks)} files cannot be used, such as {skipped[0]}"
        )
    for reason in skipped:
        log.warning("skipped %s", reason)
    if lost := sorted(set(genres_of(tracks)) - set(genres_of(clip.track for clip in clips))):
        raise DataError(f"no file of the label {lost[0]!r} can be used")
    return clips


def _load(track: Track, folder: Path, sample_rate: int) -> Clip:
    try:
        status = track.file.stat()
    except OSError as error:
        raise AudioError(str(error.strerror).lower()) from None
    key = repr((track.file.resolve(), status.st_size, status.st_mtime_ns, sample_rate))
    cache = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.npy"
    summary = cache.with_suffix(".json")
    if not summary.exists():
        samples = _decode(track.file, sample_rate)
        np.save(cache, samples)
        digest = hashlib.sha256(samples.data).hexdigest()
        partial = cache.with_suffix(".partial")
        partial.write_text(json.dumps([len(samples) // sample_rate, digest, _artist(track.file)]))
        partial.replace(summary)
    seconds, digest, tagged_artist = json.loads(summary.read_text())
    return Clip(replace(track, artist=track.artist or tagged_artist), cache, seconds, digest)


def _decode(file: Path, sample_rate: int) -> np.ndarray:
    condition = Conditioner(sample_rate)
    seconds = [condition(x) for x in islice(SecondCutter().cut(read_file(file)), MAX_SECONDS)]
    if len(seconds) < MIN_SECONDS:
        raise AudioError(f"too short: training needs {MIN_SECONDS} s")
    if max(levels.dbfs for _, levels in seconds) < SILENCE_DBFS:
        raise AudioError("it holds only silence")
    samples = np.concatenate([mono for mono, _ in seconds])
    # The network ignores level, and half precision is finest near full scale.
    return np.asarray(samples / np.abs(samples).max(), np.float16)


def _artist(file: Path) -> str:
    with av.open(f"file:{file}", metadata_errors="replace") as container:
        tags = container.metadata | container.streams.audio[0].metadata
    return next((tidy_name(text) for key, text in tags.items() if key.lower() == "artist"), "")
