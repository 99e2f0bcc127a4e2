"""The integrity check: decode every track once, as the daemon would, and keep it on disk."""

import hashlib
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import av
import numpy as np
from tqdm import tqdm

from offline_train.data.duplicates import signature_of
from offline_train.data.table import tidy_name
from offline_train.data.track import Track, genres_of
from offline_train.errors import DataError
from streamgenre.analysis.window import SILENCE_DBFS
from streamgenre.arrays import Floats
from streamgenre.audio.conditioner import Conditioner
from streamgenre.audio.decode import read_file, tag_of
from streamgenre.audio.ring import SecondCutter
from streamgenre.errors import AudioError
from streamgenre.saving import written_whole

log = logging.getLogger(__name__)

MAX_SECONDS = 120
MIN_SECONDS = 2
MAX_SKIPPED_RATIO = 0.25


@dataclass(frozen=True)
class Clip:
    """A track that decodes. Exact copies share a `digest`, and others nearly a `signature`."""

    track: Track
    cache: Path
    seconds: int
    digest: str
    signature: np.ndarray = field(compare=False, repr=False)

    def audio(self) -> Floats:
        samples: Floats = np.load(self.cache).astype(np.float32)
        return samples


def load_clips(
    tracks: list[Track], folder: Path, sample_rate: int, *, keep_audio: bool = True
) -> list[Clip]:
    """Skip and list what does not decode. Fail if too much does not, or if a label is lost."""
    folder.mkdir(parents=True, exist_ok=True)

    def attempt(track: Track) -> Clip | str:
        try:
            return _load(track, folder, sample_rate, keep_audio)
        except AudioError as error:
            return f"{track.file}: {error}"

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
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


def decode_seconds(file: Path, sample_rate: int) -> Floats:
    """A track's first MAX_SECONDS, as the daemon's model would get them: (seconds, samples)."""
    condition = Conditioner(sample_rate)
    seconds = [condition(x) for x in islice(SecondCutter().cut(read_file(file)), MAX_SECONDS)]
    if len(seconds) < MIN_SECONDS:
        raise AudioError(f"too short: training needs {MIN_SECONDS} s")
    if max(levels.dbfs for _, levels in seconds) < SILENCE_DBFS:
        raise AudioError("it holds only silence")
    return np.array([mono for mono, _ in seconds])


def _load(track: Track, folder: Path, sample_rate: int, keep_audio: bool) -> Clip:
    try:
        status = track.file.stat()
    except OSError as error:
        raise AudioError(str(error.strerror).lower()) from None
    key = repr((track.file.resolve(), status.st_size, status.st_mtime_ns, sample_rate, keep_audio))
    cache = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.npy"
    summary = cache.with_suffix(".npz")
    if not summary.exists():
        seconds = decode_seconds(track.file, sample_rate)
        if keep_audio:  # the network ignores level, and half precision is finest near full scale
            np.save(cache, (seconds / np.abs(seconds).max()).astype(np.float16).ravel())
        with written_whole(summary) as file:
            np.savez(
                file,
                seconds=len(seconds),
                digest=hashlib.sha256(seconds.data).hexdigest(),
                artist=_artist(track.file),
                signature=signature_of(seconds.ravel(), sample_rate),
            )
    with np.load(summary) as known:
        track = replace(track, artist=track.artist or str(known["artist"]))
        return Clip(track, cache, int(known["seconds"]), str(known["digest"]), known["signature"])


def _artist(file: Path) -> str:
    with av.open(f"file:{file}", metadata_errors="replace") as container:
        return tidy_name(tag_of(container, "artist"))
