import csv
import json
import os
import pty
import resource
import shutil
import signal
import subprocess

import psutil
import pytest

from streamgenre.batch import task
from streamgenre.batch.processes import classify_in_processes
from streamgenre.cli import progress
from streamgenre.sources.file import DEMO
from tests.support import audio
from tests.support.commands import (
    STREAMGENRE,
    assert_one_line_error,
    environment,
    json_lines,
    streamgenre,
)
from tests.support.waiting import until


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


def test_the_page_of_timelines_names_a_bad_file(tmp_path):
    result = streamgenre("classify", DEMO, "<b>gone.mp3", "--output", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert result.returncode == 1
    for text in ("demo.opus", "speech", "&lt;b&gt;gone.mp3", "no such file or directory"):
        assert text in page


def test_an_input_is_never_overwritten_and_an_empty_folder_is_an_error(library):
    file = library / "album/=1.MP3"
    assert_one_line_error(streamgenre("classify", library, "--output", file), "overwrite")
    (library / "empty").mkdir()
    assert_one_line_error(streamgenre("classify", library / "empty"), "no audio files")


def test_the_output_replaces_no_song_and_no_old_table_when_the_disk_is_full(library, music_wav):
    song, table = library / "album/=1.MP3", library / "genres.csv"
    before = song.read_bytes()
    assert_one_line_error(streamgenre("classify", "--output", song, music_wav), "overwrite")
    table.write_text("last week")
    arguments = ("classify", music_wav, "--windows", "--output", table)
    full = streamgenre(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    )
    assert_one_line_error(full, "genres.csv")
    assert (song.read_bytes(), table.read_text()) == (before, "last week")


@pytest.mark.parametrize("form", ["table", "json", "html"])
def test_the_password_of_a_url_is_never_printed(form):
    urls = ("http://u:SECRET@127.0.0.1:9/a.mp3", "u:SECRET@127.0.0.1:9/a", "http://a/?key=SECRET")
    result = streamgenre("classify", *urls, "--format", form)
    assert result.returncode == 1
    assert "127.0.0.1:9/a.mp3" in result.stdout + result.stderr
    assert "SECRET" not in result.stdout + result.stderr


def test_artist_and_title_stay_text(music_mp3, tmp_path):
    tags = ("-metadata", "artist==[bold]아이유", "-metadata", "title=Caf\u00e9\x1b[2J")
    song = audio.ffmpeg("-i", music_mp3, "-c", "copy", *tags, tmp_path / "a.mp3")
    heading, row = streamgenre("classify", song.name, cwd=tmp_path).stdout.splitlines()
    assert row.split()[-2:] == ["=[bold]아이유", "Café?[2J"]
    assert heading.index("title") == row.index("Café") + 3  # three letters of double width
    (row,) = csv.DictReader(streamgenre("classify", song, "--format", "csv").stdout.splitlines())
    assert (row["artist"], row["title"]) == ("'=[bold]아이유", "Café\x1b[2J")


def test_neither_an_unforeseen_error_nor_a_crash_stops_another_file(monkeypatch, model, tmp_path):
    good, real = str(audio.write_wav(tmp_path / "a.wav", audio.tone(440, 1))), task.classify_file

    def classify_file(file, **options):
        if file == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        return 1 / 0 if file == "error" else real(file, **options)

    monkeypatch.setattr(task, "classify_file", classify_file)
    files = [good, "error", good, "crash", *[good] * 20]
    results = list(classify_in_processes(task.Task(False, False), files, model, 2))
    assert [x.file for x in results] == files
    assert [x.file for x in results if isinstance(x, task.Failure)] == ["error", "crash"]


@pytest.mark.parametrize("options", [(), ("--output", "a.csv")])
def test_sigterm_ends_the_workers_and_leaves_no_file(tmp_path, options):
    os.mkfifo(endless := tmp_path / "endless")
    command = [*STREAMGENRE, "classify", "gone", endless, endless, "--jobs", "2", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), stderr=subprocess.PIPE) as run:
        assert b"gone" in run.stderr.readline()
        workers = psutil.Process(run.pid).children()
        run.terminate()
        assert run.wait(20) in (-signal.SIGTERM, 128 + signal.SIGTERM)
    assert len(workers) == 2

    def ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(ended, workers)))
    assert os.listdir(tmp_path) == ["endless"]


def test_a_long_run_shows_its_progress(monkeypatch, capsys):
    def run(seconds_a_file):
        now = 0
        monkeypatch.setattr(progress.time, "monotonic", lambda: now)
        shown = progress.Progress(5, "Classifying")
        for _ in range(5):
            now += seconds_a_file
            shown.advance()
        shown.close()

    run(5)
    run(20)
    assert capsys.readouterr().err == "Classifying: 2 of 5\nClassifying: 4 of 5\n"
    reader, writer = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(reader, "rb", 0) as screen, open(writer, "w") as terminal:
        monkeypatch.setattr("sys.stderr", terminal)
        run(5)
        drawn = b""
        print("end", file=terminal, flush=True)
        while b"end" not in drawn:
            drawn += screen.read(65536)
    assert b"4/5" in drawn
