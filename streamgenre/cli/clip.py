"""`streamgenre clip`: exports a span of a source's recorded audio."""

import argparse
import logging
import time
from datetime import tzinfo
from pathlib import Path

from streamgenre.airtime.history import History, select
from streamgenre.airtime.ledger import Ledger
from streamgenre.airtime.periods import local, parse_span
from streamgenre.atomic import binary_output
from streamgenre.cli.helpers import settings_from
from streamgenre.config.values import parse_timezone, state_folder
from streamgenre.errors import AudioError, ConfigError
from streamgenre.recording import store
from streamgenre.recording.clip import FORMATS, Clip
from streamgenre.tables import clock_time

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
    with Ledger(folder) as ledger:
        (source,) = select(ledger, [options.source])
    root = store.recordings_folder(folder)
    # `--to today` should not end in hours of silence that have yet to happen.
    end = min(end, max(round(time.time()), source.last + _UNWRITTEN_SECONDS))
    try:
        clip = Clip(root, source.key, start, end)
    except AudioError as error:
        raise AudioError(f"{source.name}: {error}; {_what_there_is(root, source, zone)}") from None
    with binary_output(options.output, "audio") as file:
        clip.write(file, suffix)
    log.info("%s: %s from %s", options.output, clock_time(end - start), _shown(start, zone))
    if clip.missing_seconds:
        log.warning("%s of it was not recorded, and is silent", clock_time(clip.missing_seconds))
    return 0


def _what_there_is(root: Path, source: History, zone: tzinfo | None) -> str:
    if oldest := next(store.files_in(store.source_folder(root, source.key)), None):
        first, last = _shown(oldest.start, zone), _shown(source.last, zone)
        return f"its recordings begin at {first}, and it was last heard at {last}"
    return "it has no recordings, so check the setting record_days"


def _shown(timestamp: int, zone: tzinfo | None) -> str:
    return f"{local(timestamp, zone):%Y-%m-%d %H:%M:%S %Z}"
