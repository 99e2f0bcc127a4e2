"""`streamgenre devices`: lists the sound cards' inputs."""

import argparse
import sys

from streamgenre.errors import AudioError
from streamgenre.sources import portaudio
from streamgenre.util.tables import write_table


def main(_: argparse.Namespace) -> int:
    if not (devices := portaudio.inputs()):
        raise AudioError(portaudio.NO_CARD)
    rows = [(f"device:{x.name}", x.channels, x.sample_rate, "yes" * x.is_default) for x in devices]
    write_table(sys.stdout, ("source", "channels", "rate", "default"), rows)
    return 0
