import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from streamgenre.errors import ConfigError
from streamgenre.model.file import DEFAULT_MODEL
from streamgenre.sources.file import DEMO
from streamgenre.util.atomic import RECORDINGS_MARKER, check_output, text_output
from tests.support.needs import ROOT

WRITE = """
import resource, signal, sys
from streamgenre.util.atomic import text_output
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
with text_output(sys.argv[1]) as out:
    out.write("x" * int(sys.argv[2]))
"""


def write_with_4_kib_free(path, size, **options):
    command = [sys.executable, "-c", WRITE, path, str(size)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("size", [5_000, 500_000])
def test_the_old_file_stays_when_the_disk_fills(size, tmp_path):
    (old := tmp_path / "day.csv").write_text("old")
    assert f"File too large: '{old}'" in write_with_4_kib_free(old, size).stderr
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "old")


def test_standard_output_is_written_in_place(tmp_path):
    assert write_with_4_kib_free("/dev/stdout", 3, stdout=subprocess.PIPE).stdout == "xxx"
    (log := tmp_path / "log").write_text("before ")
    with log.open("a") as appended:
        write_with_4_kib_free("/dev/stdout", 3, stdout=appended)
    assert log.read_text() == "before xxx"


def test_a_named_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with text_output(pipe) as out:
            out.write("new")
        assert (reader.read(), pipe.is_fifo()) == ("new", True)


def test_a_link_and_the_permissions_stay(tmp_path):
    (old := tmp_path / "day.csv").write_text("old")
    old.chmod(0o600)
    (link := tmp_path / "latest.csv").symlink_to(old)
    with text_output(link) as out:
        out.write("new")
    assert (link.is_symlink(), old.read_text(), old.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_a_file_is_replaced_only_by_its_own_kind(tmp_path):
    (tmp_path / "table").write_text("Beyoncé,1\r\n", "cp1252")
    (tmp_path / "config.toml").write_text("node = 'a'")
    zipfile.ZipFile(tmp_path / "archive", "w").close()
    shutil.copy(DEMO, tmp_path / "song")
    shutil.copy(DEFAULT_MODEL, tmp_path / "model")
    shutil.copy(ROOT / "docs/images/page.png", tmp_path / "picture")
    shutil.copy(ROOT / "tests/formats/1/ledger.sqlite", tmp_path / "backup")
    for kind, own in {"text": "table", "audio": "song", "model": "model"}.items():
        check_output(tmp_path / own, kind)
        for other in set(tmp_path.iterdir()) - {tmp_path / own}:
            with pytest.raises(ConfigError, match="would overwrite a file that is not"):
                check_output(other, kind)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_replaced(link, tmp_path):
    (table := tmp_path / "labels.csv").write_text("file,labels")
    link(table, tmp_path / "out.csv")
    with pytest.raises(ConfigError, match="one of the inputs"):
        check_output(tmp_path / "out.csv", "text", ["http://host/live", table])


@pytest.mark.parametrize(
    "name",
    [
        "ledger.sqlite-wal",
        "corrections/labels.csv",
        "library/audio/new",
        "recordings/studio/2027-01-01/a.opus",
    ],
)
def test_a_store_is_never_written_even_through_a_link(name, tmp_path):
    state = shutil.copytree(ROOT / "tests/formats/1", tmp_path / "state")
    (state / "recordings/studio/2027-01-01").mkdir(parents=True)
    (state / "recordings" / RECORDINGS_MARKER).touch()
    (tmp_path / "link").symlink_to(state / name)
    for path in (state / name, tmp_path / "link"):
        with pytest.raises(ConfigError, match="part of streamgenre's"):
            check_output(path, "audio")
    check_output(state / "report.csv", "text")


def test_a_missing_folder_is_found_before_the_work(tmp_path):
    with pytest.raises(ConfigError, match="no folder"):
        check_output(tmp_path / "typo/day.csv", "text")
