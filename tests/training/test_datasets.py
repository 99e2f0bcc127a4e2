"""The public data sets, in small copies of their real layouts."""

import pytest

from offline_train.data.layouts import find_tracks
from offline_train.errors import DataError

FMA = """\
,album,artist,artist,artist,set,set,track,track
,title,bio,id,name,split,subset,genre_top,title
track_id,,,,,,,,
2,One,"<p>Two lines,
of {biography}</p>",1,Ann,training,small,Hip-Hop,A
3,One,,1,Ann,training,medium,Rock,B
20,Two,,4,Bo,training,large,,C
155066,Three,,9,Cy,validation,small,Folk,D
"""
BALLROOM = """<?xml version="1.0" encoding="utf-8"?>
<songs>
  <Chacha>
    <song id="100701" artist="Ann" bpm="124" karaoke="100702"/><song id="100702" artist="Bo"/>
  </Chacha>
  <Jive><song id="200001" artist="Cy"><exact id="100702"/></song></Jive>
</songs>"""


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def summary(tracks, folder):
    return [(str(x.file.relative_to(folder)), *x.labels, x.artist, x.split) for x in tracks]


@pytest.mark.parametrize("data", ["", "fma_small", "fma_metadata", "fma_metadata/tracks.csv"])
def test_fma(data, tmp_path):
    table = FMA.format(biography="long " * 40_000)
    make(
        tmp_path,
        {
            "fma_metadata/tracks.csv": table,
            "fma_small/000/000002.mp3": "x",
            "fma_small/README.txt": "",
        },
    )
    assert summary(find_tracks(tmp_path / data), tmp_path) == [
        ("fma_small/000/000002.mp3", "Hip-Hop", "fma 1", "train"),
        ("fma_small/155/155066.mp3", "Folk", "fma 9", "valid"),
    ]


def test_fma_medium_holds_small_and_needs_its_metadata(tmp_path):
    make(tmp_path, {"fma_medium/000/000002.mp3": "x"})
    for data in (tmp_path, tmp_path / "fma_medium"):
        with pytest.raises(DataError, match="fma_metadata"):
            find_tracks(data)
    make(tmp_path, {"fma_metadata/tracks.csv": FMA})
    assert [x.labels[0] for x in find_tracks(tmp_path)] == ["Hip-Hop", "Rock", "Folk"]


def test_ismir2004(tmp_path):
    rows = {
        "training": '"jazz_blues","ann","one","a","2","jazz/ann/one/2-a_(b).mp3"\n',
        "development": '"world","artist_1","album_1","t","1","artist_1_album_1_track_1.mp3"\n',
        "evaluation": '"rock_pop","bo","two","b","1","pop/bo/two/1-b.mp3","57578"\n',
    }
    make(tmp_path, {f"metadata/{name}/tracklist.csv": row for name, row in rows.items()})
    make(tmp_path, {f"audio/{name}/.DS_Store": "" for name in rows})
    assert summary(find_tracks(tmp_path), tmp_path / "audio") == [
        ("training/jazz/ann/one/2-a_(b).mp3", "jazz_blues", "ann", "train"),
        ("development/artist_1_album_1_track_1.mp3", "world", "ann", "valid"),
        ("evaluation/pop/bo/two/1-b.mp3", "rock_pop", "bo", "test"),
    ]


def test_extended_ballroom_and_its_repeats(tmp_path):
    make(
        tmp_path,
        {
            "extendedballroom_v1.1.xml": BALLROOM,
            "Chacha/100701.mp3": "x",
            "songs/Jive/200001.wav": "x",
        },
    )
    tracks = find_tracks(tmp_path)
    assert summary(tracks, tmp_path) == [
        ("Chacha/100701.mp3", "Chacha", "Ann", ""),
        ("Chacha/100702.mp3", "Chacha", "Bo", ""),
        ("songs/Jive/200001.wav", "Jive", "Cy", ""),
    ]
    assert all("100702" in track.songs for track in tracks)


@pytest.mark.parametrize("inside", ["", "genres/", "Data/genres_original/"])
def test_gtzan(inside, tmp_path):
    names = ("blues/blues.00000.au", "blues/._blues.00000.au", "rock/rock.00000.au", "input.mf")
    make(
        tmp_path, {inside + name: "x" for name in names} | {"Data/images_original/blues/a.png": "x"}
    )
    assert [x[:2] for x in summary(find_tracks(tmp_path), tmp_path / inside)] == [
        (names[0], "blues"),
        (names[2], "rock"),
    ]
