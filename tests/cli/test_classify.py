import csv
import json
import shutil

import pytest

from streamgenre.sources.file import DEMO
from tests.support import audio
from tests.support.commands import assert_one_line_error, json_lines, streamgenre


@pytest.fixture
def library(tmp_path, music_mp3):
    (tmp_path / "album").mkdir()
    shutil.copy(music_mp3, tmp_path / "album/=1.MP3")
    audio.write_wav(tmp_path / "talk \udce9\x1b.wav", audio.demo_part("speech", 5))
    for name in ("album/cover.jpg", "album/._1.mp3", "broken.flac"):
        (tmp_path / name).write_text("not audio")
    return tmp_path


def test_a_bad_file_stops_no_other_and_jobs_change_nothing(library):
    one, two = (streamgenre("classify", library, "--json", "gone.wav", "--jobs", n) for n in (1, 2))
    assert (one.returncode, two.returncode, one.stderr, one.stdout) == (1, 1, "", two.stdout)
    broken, talk, music, gone = json_lines(one.stdout)
    assert broken.keys() == {"file", "error"}
    assert gone == {"file": "gone.wav", "error": "no such file or directory"}
    assert (talk["state"], talk["genre"], talk["duration_seconds"], talk["short"]) == (
        "speech",
        "none",
        5,
        True,
    )
    assert (music["genre"], music["confidence"]) == (
        "electronic",
        music["probabilities"]["electronic"],
    )
    assert sum(talk["probabilities"].values()) == pytest.approx(1, abs=1e-9)


def test_names_stay_text_in_the_table_and_in_csv(library):
    result = streamgenre("classify", library)
    assert_one_line_error(result, "broken.flac")
    assert "talk ??.wav (short)" in result.stdout
    rows = streamgenre("classify", "=1.MP3", "--format", "csv", cwd=library / "album").stdout
    assert [(x["file"], x["genre"]) for x in csv.DictReader(rows.splitlines())] == [
        ("'=1.MP3", "electronic")
    ]


def test_windows_come_once_a_second(music_wav):
    windows = json_lines(streamgenre("classify", "--windows", "--json", music_wav).stdout)
    assert [window["end_seconds"] for window in windows] == list(range(3, 31))
    assert windows[-1].keys() >= {"file", "state", "genre", "confidence", "probabilities"}


def test_the_timeline_is_what_the_daemon_records(run, tmp_path):
    daemon = run("demo", "--fast")
    daemon.process.wait()
    report = streamgenre("report", "--segments", "--json", "--state-dir", daemon.state_dir)
    segments = json.loads(streamgenre("classify", "--timeline", "--json", DEMO).stdout)["segments"]

    def second_by_second(parts, length):
        return [(x["state"], x["genre"]) for x in parts for _ in range(length(x))]

    recorded = second_by_second(json.loads(report.stdout), lambda x: x["seconds"])
    assert len(recorded) > 50
    assert second_by_second(segments, lambda x: x["end_seconds"] - x["start_seconds"]) == recorded
    streamgenre("classify", DEMO, "--timeline", "--output", tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("<rect") == len(segments)


def test_an_input_is_never_overwritten_and_an_empty_folder_is_an_error(library):
    file = library / "album/=1.MP3"
    assert_one_line_error(streamgenre("classify", library, "--output", file), "overwrite")
    (library / "empty").mkdir()
    assert_one_line_error(streamgenre("classify", library / "empty"), "no audio files")
