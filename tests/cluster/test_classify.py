import os
import re
import subprocess

from tests.support import audio
from tests.support.commands import STREAMGENRE, assert_one_line_error, environment, streamgenre
from tests.support.waiting import free_port


def library(folder, count):
    (folder / "music").mkdir()
    for number in range(count):
        part = audio.demo_part(("classical", "speech", "electronic")[number % 3], 60 + number, 8000)
        audio.write_wav(folder / f"music/{number:02}.wav", part, 8000)
    (folder / "music" / os.fsdecode(b"50 caf\xe9.mp3")).write_text("not audio")
    return {"cwd": folder, "env": {"STREAMGENRE_STATE_DIR": folder / "state"}}


def test_a_cluster_gives_the_same_even_when_a_worker_dies(cluster, tmp_path):
    where = library(tmp_path, 24)
    command = [
        *STREAMGENRE,
        "classify",
        "music",
        "--json",
        "--timeline",
        "--scheduler",
        cluster.address,
    ]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment(where["env"]), stdout=subprocess.PIPE, text=True
    ) as run:
        cluster.kill_a_busy_worker()
        output = run.stdout.read()
    assert (run.returncode, output) == (1, streamgenre(*command[3:-2], **where).stdout)
    windows = ("classify", "music/01.wav", "music/01.wav", "--windows")
    assert (
        streamgenre(*windows, *command[-2:], **where).stdout
        == streamgenre(*windows, **where).stdout
    )


def test_an_interrupted_run_redoes_only_what_was_unfinished_or_has_changed(cluster, tmp_path):
    where, arguments = library(tmp_path, 60), ("classify", "music", "--json")
    on_cluster = (*arguments, "--scheduler", cluster.address)
    env = environment(where["env"] | {"PYTHONUNBUFFERED": 1})
    with subprocess.Popen(
        [*STREAMGENRE, *on_cluster], cwd=tmp_path, env=env, stdout=subprocess.PIPE
    ) as run:
        for _ in range(3):
            run.stdout.readline()
        run.kill()
    audio.write_wav(tmp_path / "music/00.wav", audio.demo_part("speech", 5))
    expected = streamgenre(*arguments, **where).stdout
    # Only a result from the first run can be right for this one now.
    status = (spoilt := tmp_path / "music/01.wav").stat()
    spoilt.write_bytes(bytes(status.st_size))
    os.utime(spoilt, ns=(status.st_atime_ns, status.st_mtime_ns))
    resumed = streamgenre(*on_cluster, **where)
    assert resumed.stdout == expected
    assert re.search(r"\d+ of 61 files are done already", resumed.stderr)
    assert (
        "done already"
        not in streamgenre("classify", "music/02.wav", *on_cluster[2:], **where).stderr
    )


def test_no_scheduler_gets_one_line_and_spares_the_old_output(music_wav, tmp_path):
    (old := tmp_path / "genres.csv").write_text("last week")
    for address in (f"127.0.0.1:{free_port()}", "nonsense://x"):
        assert_one_line_error(
            streamgenre("classify", music_wav, "--scheduler", address, "--output", old), address
        )
    assert old.read_text() == "last week"
