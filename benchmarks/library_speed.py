"""The time and memory of `train DATA` on tagged MP3s of four minutes, and of a second run."""

import argparse
import io
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import av

from benchmarks.material import cost, show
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
    parser.add_argument("out", type=Path, help="needs about 3 MB for each song")
    parser.add_argument("--songs", type=int, default=2000)
    parser.add_argument("--augment", help="default: that of `train`")
    options = parser.parse_args()
    tracks = [
        x
        for x in find_tracks(options.corpus)
        if x.genres and x.split == "train" and x.collection in ("everynoise", "muze")
    ]
    (library := options.out / f"library-{options.songs}").mkdir(parents=True, exist_ok=True)
    for number, track in enumerate(islice(cycle(tracks), options.songs)):
        if not (song := library / f"{number}.mp3").exists():
            write_song(track, song)

    command = [sys.executable, "-c", TRAIN, "train", library, "--out", options.out / "model"]
    command += ["--augment", options.augment] if options.augment else []
    with tempfile.TemporaryDirectory(dir=options.out) as cache:
        for name in ("first run", "second run"):
            seconds, cpu_seconds, peak_mib = cost(*command, "--work", cache)
            show(name, f"{seconds:.0f} s, {cpu_seconds:.0f} s of CPU, {peak_mib:.0f} MiB")


if __name__ == "__main__":
    main()
