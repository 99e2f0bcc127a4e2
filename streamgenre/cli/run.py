import argparse
import functools
import logging
import os
import signal
import sys


def main(options: argparse.Namespace) -> int:
    # Until the daemon takes these over, there is nothing to wind up and nothing to reload.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)

    from streamgenre.cli.helpers import settings_from
    from streamgenre.daemon import systemd
    from streamgenre.daemon.service import Daemon
    from streamgenre.outputs.terminal import LiveLines
    from streamgenre.sources import portaudio

    live_lines = None
    if sys.stderr.isatty() and not (options.json and sys.stdout.isatty()):
        live_lines = LiveLines()
        logging.basicConfig(handlers=[live_lines], format="%(message)s", level="INFO", force=True)
    elif "JOURNAL_STREAM" in os.environ:
        logging.root.handlers[0].setFormatter(systemd.JournalFormatter())

    settings = settings_from(options)
    # A service waits for its card. A person who named none is told at once that there is none.
    if [x.input for x in settings.sources] == ["default"] and not systemd.is_service():
        portaudio.find("default", portaudio.inputs())
    daemon = Daemon(fast=options.fast, print_json=options.json, live_lines=live_lines)
    status = daemon.run(settings, functools.partial(settings_from, options))
    # A capture thread may be stuck in FFmpeg or PortAudio, where a tidy exit would hang or crash.
    sys.stdout.flush()
    os._exit(status)
