"""`streamgenre run`: starts the daemon."""

import argparse
import logging
import os
import signal

_LAST_LOG_SECONDS = 0.3
_DEMO_RECORD_DAYS = 1


def main(options: argparse.Namespace) -> int:
    # Until the daemon takes these over, there is nothing to wind up and nothing to reload.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)

    from msgspec.structs import replace

    from streamgenre.cli.helpers import settings_from
    from streamgenre.config.settings import Settings
    from streamgenre.daemon import systemd
    from streamgenre.daemon.page import Page

    with_page = options.page and not options.fast

    def read_settings(require_sources: bool) -> Settings:
        settings = settings_from(options, require_sources=require_sources)
        # The demo is recorded, so that it can be listened to on the page.
        sources = [
            replace(x, record_days=x.record_days or _DEMO_RECORD_DAYS)
            if with_page and x.input == "demo"
            else x
            for x in settings.sources
        ]
        return replace(settings, sources=tuple(sources))

    settings = read_settings(False)
    page = Page(settings, options.config) if with_page else None

    from streamgenre.daemon.service import Daemon
    from streamgenre.outputs.console import Console
    from streamgenre.sources import portaudio

    # A service waits for its card. A person who named none is told at once that there is none.
    if [x.input for x in settings.sources] == ["default"] and not systemd.is_service():
        portaudio.find("default", portaudio.inputs())
    console = Console(print_json=options.json)
    if "JOURNAL_STREAM" in os.environ and not os.isatty(2):
        console.setFormatter(systemd.JournalFormatter())
    logging.basicConfig(handlers=[console], format="%(message)s", force=True)
    logging.captureWarnings(True)
    try:
        daemon = Daemon(settings, read_settings, console, fast=options.fast, repeat_demo=with_page)
        status = daemon.run(on_ready=lambda: page.announce(console.pin) if page else None)
    finally:
        console.finish(_LAST_LOG_SECONDS)
    # A capture thread may be stuck in FFmpeg or PortAudio, where a tidy exit would hang or crash.
    os._exit(status)
