"""`streamgenre clip`: exports a span of a source's recorded audio."""

import argparse
import logging
import time
from datetime import tzinfo
from pathlib import Path

from streamgenre.airtime.history import histories, select
from streamgenre.airtime.ledger import Ledger
from streamgenre.airtime.periods import local, parse_span
from streamgenre.cli.helpers import settings_from
from streamgenre.config.values import parse_timezone, state_folder
from streamgenre.errors import AudioError, ConfigError, LedgerError
from streamgenre.recording import store
from streamgenre.recording.clip import FORMATS, RecordedSpan
from streamgenre.util.atomic import binary_output
from streamgenre.util.tables import clock_time

log = logging.getLogger(__name__)

_UNWRITTEN_SECONDS = 5  # a recording may be this far ahead of the ledger


def main(options: argparse.Namespace) -> int:
    settings = settings_from(options)
    folder, zone = state_folder(settings.state_dir), parse_timezone(settings.timezone)
    start, end = parse_span(options.start, options.end, zone)
    assert start is not None
    assert end is not None
    suffix = Path(options.output).suffix.lower()
    if suffix not in FORMATS:
        raise ConfigError(f"--output: the file's ending must be one of {', '.join(FORMATS)}")
    root = store.recordings_folder(folder)
    key, last = _find(folder, options.source)
    # `--to today` should not end in hours of silence that have yet to happen.
    end = min(end, max(round(time.time()), last + _UNWRITTEN_SECONDS))
    try:
        clip = RecordedSpan(root, key, start, end)
    except AudioError as error:
        raise AudioError(f"{options.source}: {error}; {_what_there_is(root, key, zone)}") from None
    with binary_output(options.output, "audio") as file:
        clip.write(file, suffix)
    log.info("%s: %s from %s", options.output, clock_time(end - start), _shown(start, zone))
    if clip.missing_seconds:
        log.warning("%s of it was not recorded, and is silent", clock_time(clip.missing_seconds))
    return 0


def _find(folder: Path, name: str) -> tuple[str, int]:
    """The source's key and the end of its record. Recordings can outlast the ledger's rows."""
    try:
        with Ledger(folder) as ledger:
            (source,) = select(histories(ledger), [name])
    except LedgerError:
        if store.days_to_keep(store.source_folder(store.recordings_folder(folder), name)):
            return name, 0
        raise
    return source.key, source.last


def _what_there_is(root: Path, key: str, zone: tzinfo | None) -> str:
    if oldest := next(store.files_in(store.source_folder(root, key)), None):
        return f"its recordings begin at {_shown(oldest.start, zone)}"
    return "it has no recordings, so check the setting record_days"


def _shown(timestamp: int, zone: tzinfo | None) -> str:
    return f"{local(timestamp, zone):%Y-%m-%d %H:%M:%S %Z}"
