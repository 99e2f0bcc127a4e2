"""What the daemon does when its sources, readers and earlier runs misbehave."""

import contextlib
import fcntl
import json
import os
import pty
import re
import signal
import sqlite3
import subprocess
import sys
import termios
import urllib.request
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.support import audio
from tests.support.commands import (
    assert_one_line_error,
    json_lines,
    streamgenre,
    with_local_broker_on,
)
from tests.support.waiting import free_port, listening, until

QUICK = {"STREAMGENRE_ALARMS_DEAD_AIR_SECONDS": 2}


@pytest.fixture
def silence(tmp_path):
    return audio.write_wav(tmp_path / "quiet.wav", np.zeros(90 * 8000), 8000)


def events(heard, source):
    return [(x["kind"], x["active"]) for x in heard.objects(f"{source}/event")]


def test_a_pipe_that_dies_is_lost_but_a_file_that_ends_is_not(run, heard, tmp_path):
    short = audio.write_wav(tmp_path / "short.wav", np.zeros(6 * 8000), 8000)
    with short.open("rb") as piped:
        daemon = run("-", short, "demo", stdin=piped, env=QUICK)
    until(lambda: heard.last("stdin/alarm/source_lost") == "on")
    until(lambda: heard.last("stdin/alarm/dead_air") == "off")
    until(lambda: heard.last("short/state") == "unavailable")
    daemon.stop()
    until(lambda: heard.last("status") == "offline")
    dead_air = [("dead_air", True), ("dead_air", False)]
    assert events(heard, "stdin") == [*dead_air, ("source_lost", True), ("source_lost", False)]
    assert events(heard, "short") == dead_air


def test_a_reload_clears_the_alarms_of_sources_that_it_changes_or_removes(run, heard, config):
    bad = f"http://127.0.0.1:{free_port()}"
    entry = '[[sources]]\nname = "{}"\ninput = "{}"\n'.format
    daemon = run("--config", config("".join(entry(x, bad) for x in ("fixed", "gone", "kept"))))
    until(lambda: all(events(heard, x) for x in ("fixed", "gone", "kept")))
    config(entry("fixed", "demo") + entry("kept", bad) + "alarms.clear_seconds = 9")
    daemon.process.send_signal(signal.SIGHUP)
    until(lambda: heard.last("fixed/estimate"))
    cleared = [("source_lost", True), ("source_lost", False)]
    assert events(heard, "fixed") == events(heard, "gone") == cleared
    assert events(heard, "kept") == cleared[:1]
    daemon.stop()
    report = streamgenre("report", "--alarms", "--json", "--state-dir", daemon.state_dir).stdout
    rows = json_lines(report.replace("\n", ""))[0]
    endings = {(x["source"], x["kind"]): x["ending"] for x in rows}
    assert endings["kept", "source_lost"] == "stopped"


def test_a_restart_deletes_what_a_killed_daemon_left_and_ends_its_alarms(
    run, broker, heard, silence
):
    variables = QUICK | {"STREAMGENRE_HOME_ASSISTANT": "yes"}
    heard.client.publish("streamgenre/other/gone/state", "music", retain=True)
    first = run(f"gone={silence}", f"kept={silence}", env=variables)
    until(lambda: events(heard, "gone") and events(heard, "kept"))
    first.process.kill()
    until(lambda: heard.last("status") == "offline")
    run("kept=demo", env=variables)
    until(lambda: heard.last("kept/state") == "music" and heard.last("kept/alarm/stuck"))
    retained = broker.retained()
    assert [topic for topic in retained if "gone" in topic] == ["streamgenre/other/gone/state"]
    assert sum(topic.startswith("homeassistant/") for topic in retained) == 1
    assert retained["kept/alarm/dead_air"] == "off"
    for source in ("gone", "kept"):
        assert events(heard, source) == [("dead_air", True), ("dead_air", False)]
    assert heard.objects("heartbeat")[-1].keys() == {"time"}
    assert "heartbeat" not in retained


def test_readers_that_pause_stop_neither_the_daemon_nor_sigterm(run, heard, cleanup):
    reading, writing = os.pipe()
    screen, terminal = pty.openpty()
    for descriptor in (reading, writing, screen, terminal):
        cleanup.callback(os.close, descriptor)
    os.write(writing, b"x" * fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ))
    termios.tcflow(terminal, termios.TCOOFF)  # as Ctrl-S does
    for name, log in ("pipe", writing), ("terminal", terminal):
        port = free_port()
        options = ("--json", "--metrics", f":{port}")
        daemon = run(f"{name}=demo", *options, stdout=writing, stderr=log)
        until(lambda name=name: len(heard.values(f"{name}/estimate")) > 4)
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
            assert re.search(rb'dropped_lines_total{output="json"} [1-9]', response.read())
        assert daemon.stop() == 0


def test_a_fast_run_waits_for_its_reader_and_ends_when_the_reader_does(run):
    daemon = run("demo", "--fast", "--json", stdout=subprocess.PIPE)
    fcntl.fcntl(daemon.process.stdout, fcntl.F_SETPIPE_SZ, 4096)
    ends = [x["end_seconds"] for x in json_lines(daemon.process.communicate()[0].decode())]
    assert ends == list(range(3, max(55, len(ends) + 3)))
    daemon = run("demo", "--json", stdout=subprocess.PIPE)
    daemon.process.stdout.close()
    assert daemon.process.wait(40) == 1
    assert "Traceback" not in daemon.log


def test_a_model_that_hangs_while_loading_stops_nothing(run, heard, config, model, tmp_path):
    slow = (
        "import os, sys, time; from streamgenre.daemon import runtime_config as c; real = c.Model\n"
        "def load(path, **options):\n"
        "    while path != 'default' and not os.path.exists(path): time.sleep(0.05)\n"
        "    return real(path, **options)\n"
        "c.Model = load; from streamgenre.cli.main import main; main()"
    )
    daemon = run("demo", "--config", config(""), command=(sys.executable, "-c", slow))
    until(lambda: heard.last("demo/estimate"))
    config('model = "late.sgmodel"')
    daemon.process.send_signal(signal.SIGHUP)
    count = len(heard.values("demo/estimate"))
    until(lambda: len(heard.values("demo/estimate")) > count + 2)
    assert "reloaded" not in daemon.log
    (tmp_path / "late.sgmodel").symlink_to(model.path)
    daemon.wait_for_log("reloaded")


def test_a_second_daemon_is_refused_and_a_locked_ledger_is_not_passed_over(
    run, broker, heard, serve, music_mp3
):
    def stream(request):
        request.begin(Content_Type="audio/mpeg")
        request.pace(music_mp3.read_bytes(), 8000)

    source = f"studio={serve(stream).url}"
    daemon = run(source)
    until(lambda: heard.last("studio/estimate") and (daemon.state_dir / "ledger.sqlite").exists())
    options = ("--state-dir", daemon.state_dir, "--broker", broker.url, "--node", "test")
    assert_one_line_error(streamgenre("run", source, *options, "--metrics", ":0"), "studio")
    assert heard.values("status") == ["online"]
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "ledger.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        count = len(heard.values("studio/estimate"))
        until(lambda: len(heard.values("studio/estimate")) > count + 1)
        assert daemon.stop() == 1
    assert "locked" in daemon.log


def test_a_quick_restart_and_a_replay_leave_one_row_for_each_second(
    run, heard, serve, music_mp3, music_wav, tmp_path
):
    def stream(request):
        request.begin(Content_Type="audio/mpeg")
        request.pace(music_mp3.read_bytes() * 3, 8000, burst_seconds=12)

    state, url = ("--state-dir", tmp_path / "shared"), serve(stream).url
    for is_second in (False, True):
        daemon = run(f"studio={url}", *state, "--json")
        if is_second:
            replay = run(f"studio={music_wav}", "--fast", *state, "--node", "replay")
            assert replay.process.wait() == 0
        until(lambda daemon=daemon: len(daemon.estimates()) > 12)
        assert daemon.stop() == 0
    stopped = datetime.now(UTC)
    report = streamgenre("report", "--segments", "--json", "--source", "studio", *state).stdout
    rows = [x for x in json.loads(report) if x["state"] == "music"]
    edges = [datetime.fromisoformat(x[edge]) for x in rows for edge in ("start", "end")]
    assert edges == sorted(edges)
    assert edges[-1] <= stopped + timedelta(seconds=2)
    assert sum(x["seconds"] for x in rows) >= 15


def test_a_recording_that_fails_raises_an_alarm_and_stops_nothing(
    run, heard, serve, music_mp3, tmp_path
):
    def stream(request):
        request.begin(Content_Type="audio/mpeg")
        request.pace(music_mp3.read_bytes() * 3, 8000)

    (tmp_path / "recordings").write_text("a file where the folder should be")
    run(f"a={serve(stream).url}", "--state-dir", tmp_path, env={"STREAMGENRE_RECORD_DAYS": 1})
    until(lambda: heard.last("a/alarm/recording_failed") == "on" and heard.last("a/estimate"))
    (tmp_path / "recordings").unlink()
    until(lambda: events(heard, "a") == [("recording_failed", True), ("recording_failed", False)])


def test_the_page_shows_the_demo_through_the_embedded_broker_and_ends_with_the_daemon(run):
    variables = {"STREAMGENRE_SERVER_LISTEN": "127.0.0.1:0", "STREAMGENRE_BROKER": ""}
    daemon = run("demo", "--page", env=variables, command=with_local_broker_on(free_port()))
    daemon.wait_for_log("the page is at ")
    address, port = re.search(r"the page is at (\S+:(\d+)/)", daemon.log).groups()

    def live():
        with urllib.request.urlopen(f"{address}live") as response:
            return json.load(response)["sources"]

    until(lambda: [(x["source"], x["state"]) for x in live()] == [("demo", "music")])
    daemon.process.kill()
    until(lambda: not listening(int(port)))
