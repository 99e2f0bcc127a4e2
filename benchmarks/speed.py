"""Every speed figure of docs/performance.md. Run it on a machine that is otherwise idle."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import files, live, scale, server
from benchmarks.material import unseen_music


def main():
    parts = {
        "peers": lambda tracks, folder: files.against_the_peers(tracks, folder, options.peers),
        "decoding": files.against_decoding,
        "card": live.one_card,
        "streams": lambda tracks, folder: live.many_streams(tracks, folder, options.streams),
        "recording": scale.long_recording,
        "files": scale.many_files,
        "python": scale.python_interface,
        "report": scale.reports,
        "clip": scale.recording_and_clips,
        "page": server.station_page,
        "server": server.requests,
        "library": server.large_library,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="real music: a labels.csv, or a folder per genre")
    parser.add_argument("--peers", type=Path, help="the folder with peers.py and the peers' models")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--streams", nargs="+", type=int, default=[200, 300])
    options = parser.parse_args()
    music = unseen_music(options.data)
    for name in options.only:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](music, Path(temporary))


if __name__ == "__main__":
    main()
