"""The integrity check, which turns tracks into clips: tracks that decode and are not silent."""

import hashlib
import logging
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from offline_train.data.cache import Cache, fingerprint
from offline_train.data.duplicates import Signature, signature_of
from offline_train.data.excerpts import (
    WIDE,
    Sampling,
    duration_of,
    has_sound,
    read_excerpts,
    read_seconds,
)
from offline_train.data.labels import tidy_name
from offline_train.data.track import Track
from offline_train.errors import DataError
from offline_train.progress import in_threads
from streamgenre.audio.tags import read_tags
from streamgenre.errors import AudioError
from streamgenre.util.arrays import Floats
from streamgenre.util.atomic import atomic_write
from streamgenre.util.tables import printable

log = logging.getLogger(__name__)

SAMPLE_RATE = 16_000
MAX_SKIPPED_RATIO = 0.25

# The check decodes a short track whole. Of a long one it decodes the start and a few probes.
_SHORT_SECONDS, _START_SECONDS, _PROBES = 36, 15, Sampling(3, 3)


@dataclass(frozen=True)
class Clip:
    """A track that passed the check.

    Exact copies have the same `digest`, and other copies a similar `signature`. `key` changes
    whenever the file does, so it belongs in the cache key of all that is computed from the audio.
    """

    track: Track
    digest: str
    signature: Signature = field(compare=False, repr=False)
    key: str = ""
    path: Path = Path()  # absolute, because a cluster's workers have other working directories
    cache: Cache = field(default=Cache(Path()), compare=False, repr=False)

    @property
    def seconds(self) -> int:
        """The length of `audio()`."""
        return len(self._cached_audio(SAMPLE_RATE)) // SAMPLE_RATE

    def audio(self, sample_rate: int = SAMPLE_RATE) -> Floats:
        """Up to two minutes from across the track, in mono, with a peak of 1."""
        return np.asarray(self._cached_audio(sample_rate), np.float32)

    def _cached_audio(self, sample_rate: int) -> np.ndarray:
        def decode() -> np.ndarray:
            samples = np.concatenate(read_excerpts(self.path, sample_rate, WIDE)).ravel()
            return (samples / (np.abs(samples).max() + 1e-20)).astype(np.float16)

        return self.cache.array("audio", (self.key, sample_rate, WIDE), decode)


def load_clips(tracks: list[Track], cache: Cache) -> list[Clip]:
    """Check every track. Those that fail are skipped and listed, unless too many do."""

    def attempt(track: Track) -> Clip | str:
        try:
            return _load(track, cache)
        except AudioError as error:
            return printable(f"{track.file}: {error}")

    results = in_threads(attempt, tracks, "Checking files")
    skipped = [result for result in results if isinstance(result, str)]
    if len(skipped) > MAX_SKIPPED_RATIO * len(tracks):
        raise DataError(
            f"{len(skipped)} of {len(tracks)} files cannot be used, such as {skipped[0]}"
        )
    for reason in skipped:
        log.warning("skipped %s", reason)
    return [result for result in results if isinstance(result, Clip)]


def _load(track: Track, cache: Cache) -> Clip:
    try:
        status = track.file.stat()
    except OSError as error:
        raise AudioError(str(error.strerror).lower()) from None
    path = track.file.resolve()
    key = fingerprint(path, status.st_size, status.st_mtime_ns)
    record = cache.path("checked", key).with_suffix(".npz")
    if not record.exists():
        _check(path, record)
    with np.load(record) as known:
        track = replace(track, artist=track.artist or str(known["artist"]))
        signature = Signature(known["start"], known["timbre"])
        return Clip(track, str(known["digest"]), signature, key, path, cache)


def _check(path: Path, record: Path) -> None:
    is_long = duration_of(path) > _SHORT_SECONDS
    start = read_seconds(path, SAMPLE_RATE, _START_SECONDS if is_long else _SHORT_SECONDS)
    probes = np.concatenate(read_excerpts(path, SAMPLE_RATE, _PROBES)) if is_long else start[:0]
    seconds = np.concatenate([start, probes])
    if not has_sound(seconds):
        raise AudioError("it holds only silence")
    signature = signature_of(start, probes)
    with atomic_write(record) as file:
        np.savez(
            file,
            digest=hashlib.sha256(seconds.data).hexdigest(),
            artist=tidy_name(read_tags(path).artist),
            start=signature.start,
            timbre=signature.timbre,
        )
