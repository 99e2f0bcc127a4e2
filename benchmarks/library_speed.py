"""The time and memory of `train DATA` on tagged MP3s of four minutes, and of a second run."""

import argparse
import io
import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import av

from offline_train.data.layouts import find_tracks
from offline_train.data.track import Track

REPEATS = 8
TRAIN = "import sys; from offline_train.cli.main import main; sys.exit(main())"


def write_song(track: Track, path: Path) -> None:
    """The MP3 frames of a 30 s clip, repeated behind one tag."""
    coded = io.BytesIO()
    with (
        av.open(track.file) as clip,
        av.open(coded, "w", "mp3", options={"write_xing": "0"}) as song,
    ):
        song.metadata.update(genre=track.genres[0], artist=track.artist)
        stream = song.add_stream_from_template(clip.streams.audio[0])
        packets = [x for x in clip.demux(audio=0) if x.size]
        frames = b"".join(map(bytes, packets))
        packets[0].stream = stream
        song.mux(packets[0])
    path.write_bytes(coded.getvalue() + frames * REPEATS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path, help="needs about 4 MB for each song")
    parser.add_argument("--songs", type=int, default=2000)
    options = parser.parse_args()
    tracks = [
        x
        for x in find_tracks(options.corpus)
        if x.genres and x.split == "train" and x.collection in ("everynoise", "muze")
    ]
    (library := options.out / "library").mkdir(parents=True)
    for number, track in enumerate(islice(cycle(tracks), options.songs)):
        write_song(track, library / f"{number}.mp3")

    command = [sys.executable, "-c", TRAIN, "train", library, "--out", options.out / "model"]
    environment = os.environ | {"XDG_CACHE_HOME": str(options.out.absolute() / "cache")}
    for name in ("first run", "second run"):
        started = time.monotonic()
        process = subprocess.Popen(command, env=environment, stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("training failed")
        print(
            f"{name}: {time.monotonic() - started:.0f} s, "
            f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {usage.ru_maxrss >> 10} MiB"
        )


if __name__ == "__main__":
    main()
