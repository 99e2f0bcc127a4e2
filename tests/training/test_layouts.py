"""Tables, playout systems' exports and tagged folders, as people really keep them."""

import os
from pathlib import Path

import pytest

from offline_train.data.labels import drop_unusable_labels, merge_spellings
from offline_train.data.layouts import find_tracks
from offline_train.data.table import DataOptions
from offline_train.data.track import Track
from offline_train.errors import DataError
from tests.support import audio
from tests.support.music import write_song

CLEAN = "file,labels,artist,split\na/1.wav,Drive-Time,Ann,train\na/2.wav,Drive-Time|Jazz,Bö,test\n"


def table(folder, text, encoding="utf-8", **layout):
    (folder / "labels.csv").write_bytes(text.encode(encoding))
    return find_tracks(folder, DataOptions(**layout))


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        "Our library, 2027\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace("file,labels,artist", "File Name,Genres,ARTISTS").replace(
            "train", "Training"
        ),
        CLEAN.replace("file,labels", "Path,Category").replace("/", "\\"),
        CLEAN.replace("file,", "Path,Filename,").replace("a/", "a\\,"),
        CLEAN.replace("Drive-Time|", "drive time ; "),
        CLEAN.replace("split", "split,notes").replace("train", 'train,"two\nlines"'),
        CLEAN + CLEAN + "a/3.wav,Jazz,Cy,excluded\n,Macro,,",
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(text, encoding, tmp_path):
    one, two = touch(tmp_path, "a/1.wav", "a/2.wav")
    assert table(tmp_path, text, encoding) == [
        Track(one, ("Drive-Time",), "Ann", "train"),
        Track(two, ("Drive-Time", "Jazz"), "Bö", "test"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,mood\na,b", "give --label-column NAME from among: path, mood"),
        (CLEAN + "b.wav,Jazz,Earth, Wind,train", "line 4: more values than columns"),
        (CLEAN + "b.wav,Jazz,Cy,dev", "line 4: unknown split 'dev'"),
        (CLEAN + "a/1.wav,Jazz,Ann,train", "line 4: a/1.wav is listed twice"),
        ("file,Category,Genre\na,b,c", "'Category' and 'Genre' may mean the same"),
        (CLEAN.replace("Ann", '"Ann'), "line 2: a quote is not closed"),
        (CLEAN.replace("Ann", '"Ann').replace("Bö", '"Bö"'), "line 2: a quote is not closed"),
        (CLEAN.replace("Ann", '"Ann').replace("Bö", 'Bö"'), "line 2: a quote is not closed"),
        (CLEAN.replace("Ann", '"Ann') + "b.wav,Jazz,Cy,\n" * 20_000, "line 2: a quote is not"),
        (CLEAN + 'b.wav,"Jazz', "line 4: a quote is not closed"),
        ("PK\x03\x04\x00file,labels", "save it as CSV"),
        ("\r\n", "the file is empty"),
    ],
    ids=lambda text: text[-30:],
)
def test_an_ambiguous_table_is_refused_with_the_cause(text, message, tmp_path):
    with pytest.raises(DataError, match=message):
        table(tmp_path, text)


def test_any_column_can_be_named_and_unused_ones_are_listed(tmp_path, caplog):
    caplog.set_level("INFO")
    text = "Cut;Genre;Rotation;Act\n1.wav;Pop;Gold;Ann"
    tracks = table(tmp_path, text, file_column="cut", label_column="Rotation", artist_column="Act")
    assert tracks == [Track(tmp_path / "1.wav", ("Gold",), "Ann")]
    assert "not used: 'Genre'" in caplog.text


@pytest.mark.parametrize(
    "prefix", ["M:\\Music\\", "\\\\studio\\audio\\", "/Volumes/Music/", "file://localhost/M:/", ""]
)
def test_paths_from_another_machine_are_found(prefix, tmp_path):
    names = ("Rock/One/01.mp3", "Rock/Two/01.mp3", "Pop/Cafe\u0301.MP3")
    files = touch(tmp_path / "disk", *names)
    listed = ("rock\\one\\01.mp3", "Rock\\Two\\01.mp3", "Pop\\Café.mp3", "Rock\\Gone\\01.mp3")
    text = "Filename,Category\n" + "".join(f"{prefix}{name},A\n" for name in listed)
    (tmp_path / "elsewhere").mkdir()
    for tracks in (
        table(tmp_path, text),
        table(tmp_path / "elsewhere", text, audio_root=tmp_path / "disk"),
    ):
        assert [track.file for track in tracks[:3]] == files
        assert not tracks[3].file.exists()


def test_a_file_url_is_unquoted(tmp_path):
    (file,) = touch(tmp_path, "Pop/Déjà vu.mp3")
    text = "Location,Genre\nfile://localhost/M:/Pop/D%C3%A9j%C3%A0%20vu.mp3,Pop"
    assert table(tmp_path, text) == [Track(file, ("Pop",))]


@pytest.mark.parametrize(("third", "expected"), [("TITLE", "GOLD"), ("GENRE", "Pop")])
def test_a_group_is_the_label_only_if_no_column_has_genres(third, expected, tmp_path):
    text = f"FILENAME,GROUP_NAME,{third},COMPOSER\n1.wav,GOLD,Pop,Ann"
    assert table(tmp_path, text) == [Track(tmp_path / "1.wav", (expected,), "Ann")]


def test_a_path_that_fits_two_files_is_refused(tmp_path):
    touch(tmp_path, "new/Rock/a.mp3", "old/Rock/a.mp3")
    with pytest.raises(DataError, match=r"line 2: .* may be .*new.* or .*old.*--audio-root"):
        table(tmp_path, "Path,Genre\nM:\\Rock\\a.mp3,Rock")


def labels_of(tracks):
    return [x.labels[0] for x in tracks]


def test_spellings_are_merged_into_the_commonest():
    groups = [
        ["Hip Hop", "Hip Hop", "hip-hop", "HipHop", "hip_hop"],
        ["R&B", "RnB", "R'n'B", "R & B", "r and b"],
        ["Variété", "variete"],
        ["Rock"],
        ["Rock & Roll", "Rock 'n' Roll"],
        ["ポップ"],
        ["ホップ"],
    ]
    tracks = [Track(Path(), (label,)) for group in groups for label in group]
    assert labels_of(merge_spellings(tracks)) == [group[0] for group in groups for _ in group]
    assert labels_of(merge_spellings(tracks, ["hip-hop"]))[0] == "hip-hop"


def test_rare_and_reserved_labels_are_left_out_and_listed(caplog):
    labels = ["pop", "rock", "Silence"] * 8 + ["Schlager"] * 7
    tracks = [Track(Path(), (label,)) for label in labels]
    assert labels_of(drop_unusable_labels(tracks)) == ["pop", "rock"] * 8
    assert "'Schlager' has 7" in caplog.text
    assert "'Silence' is a word" in caplog.text
    with pytest.raises(DataError, match=r"and found rock; .* 'pop' has 7, 'Schlager' has 7$"):
        drop_unusable_labels(tracks[1:])


def test_a_folder_name_in_latin_1_becomes_text(tmp_path):
    touch(tmp_path, os.fsdecode("Variété/a.wav".encode("latin-1")), "Rock/b.wav")
    assert labels_of(find_tracks(tmp_path)) == ["Rock", "Variété"]


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    """The bytes of a short MP3 for each genre tag and artist."""
    wav = write_song(tmp_path_factory.mktemp("tags") / "a.wav", "classical", 0, 0.2)

    def content(genre, artist):
        tags = ("-metadata", f"genre={genre}", "-metadata", f"artist={artist}")
        return audio.ffmpeg("-i", wav, *tags, wav.with_suffix(".mp3")).read_bytes()

    return {(x, artist): content(x, artist) for x in ("Jazz", "Pop") for artist in ("Ann", "Bo")}


@pytest.mark.parametrize(
    ("folder", "labels_from", "expected"),
    [
        ("", None, {"Jazz", "Pop"}),
        ("{artist}/Live", None, {"Jazz", "Pop"}),
        ("Music/{genre}", None, {"Jazz", "Pop"}),
        ("199{number}", None, {"Jazz", "Pop"}),
        ("{genre} hour", None, {"Jazz hour", "Pop hour"}),
        ("{genre} hour", "tags", {"Jazz", "Pop"}),
        ("{artist}", "folders", {"Ann", "Bo"}),
    ],
)
def test_folders_are_labels_only_if_they_look_like_labels(
    folder, labels_from, expected, tagged, tmp_path
):
    for (genre, artist), content in tagged.items():
        for n in range(8):
            name = folder.format(genre=genre, artist=artist, number=n % 2)
            touch(tmp_path / name, f"{genre}{artist}{n}.mp3")[0].write_bytes(content)
    tracks = find_tracks(tmp_path, DataOptions(labels_from))
    assert (len(tracks), set(labels_of(tracks))) == (32, expected)
