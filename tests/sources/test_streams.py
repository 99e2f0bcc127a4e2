"""The whole daemon on HTTP streams, against a server that misbehaves on purpose."""

import base64
import itertools
import os
import threading
import time

import psutil
import pytest

from streamgenre.config.settings import SourceSettings
from streamgenre.sources.feed import Feed
from streamgenre.sources.stream import REPLAYING, TOO_SLOW, Stream
from tests.support.audio import ffmpeg
from tests.support.commands import streamgenre
from tests.support.waiting import until
from tests.support.web import with_titles

MP3_BYTES_PER_SECOND = 8_000


@pytest.fixture
def live(music_mp3):
    def respond(request, **options):
        request.begin(content_type="audio/mpeg")
        request.pace(music_mp3.read_bytes() * 4, MP3_BYTES_PER_SECOND, **options)

    return respond


@pytest.mark.parametrize("when", ["before the headers", "after some audio"])
def test_a_stalled_stream_goes_unavailable_and_comes_back(when, serve, run, heard, live, music_mp3):
    mended = threading.Event()

    def respond(request):
        if mended.is_set() or request.path == "/good":
            return live(request)
        if when == "after some audio" and sum(x == "/bad" for x, _ in server.requests) == 1:
            request.send(music_mp3.read_bytes()[: 6 * MP3_BYTES_PER_SECOND])
        return request.hang()

    server = serve(respond)
    daemon = run(f"bad={server.url}/bad", f"good={server.url}/good")
    until(lambda: heard.last("bad/alarm/source_lost") == "on")
    assert heard.last("bad/state") == "unavailable"
    assert until(lambda: heard.last("bad/alarm/dead_air")) == "off"
    assert daemon.metric("source_up", source="bad") == 0
    assert daemon.metric("genre_probability", source="bad") is None
    mended.set()
    until(lambda: len(heard.values("bad/event")) == 2)
    assert heard.last("bad/alarm/source_lost") == "off"
    assert heard.last("bad/state") == "music"
    assert [x["active"] for x in heard.objects("bad/event")] == [True, False]
    positions = [estimate["end_seconds"] for estimate in heard.objects("good/estimate")]
    assert positions == list(range(3, len(positions) + 3))


def test_only_new_audio_in_real_time_counts_as_live(serve, run, heard, music_mp3, tmp_path):
    mp3 = music_mp3.read_bytes()
    silence = ffmpeg("-f", "lavfi", "-i", "anullsrc", "-t", 9, "-b:a", "64k", tmp_path / "a.mp3")

    def respond(request):
        request.begin(content_type="audio/mpeg")
        if request.path == "/frozen":
            request.wfile.write(mp3[: 8 * MP3_BYTES_PER_SECOND])
            request.hang()
        elif request.path == "/slow":
            request.pace(mp3, MP3_BYTES_PER_SECOND // 4, burst_seconds=16)
        else:  # a working station that is silent, on a link that keeps dropping
            request.pace(silence.read_bytes(), MP3_BYTES_PER_SECOND, burst_seconds=2)

    def losses(name):
        return [x for x in heard.objects(f"{name}/event") if x["kind"] == "source_lost"]

    url = serve(respond).url
    daemon = run(*(f"{name}={url}/{name}" for name in ("frozen", "slow", "silent")))
    until(lambda: losses("slow"), 90)
    assert [(x["active"], x["message"]) for x in losses("slow")] == [(True, TOO_SLOW)]
    assert [x["active"] for x in losses("frozen")] == [True]
    assert daemon.metric("audio_seconds_total", source="frozen") <= 8
    assert f"frozen: {REPLAYING}" in daemon.log
    assert (losses("silent"), heard.last("silent/alarm/dead_air")) == ([], "on")


def test_the_pause_between_tries_never_grows_past_two_seconds(serve, monkeypatch):
    feed, pauses = Feed((), lambda: None), []

    def wait(seconds):
        pauses.append(seconds)
        if len(pauses) == 12:
            feed.stop()

    monkeypatch.setattr(feed.stopped, "wait", wait)
    Stream(
        SourceSettings(serve(lambda request: request.send_error(503)).url), feed, fast=False
    ).run()
    assert pauses == sorted(pauses)
    assert pauses[0] < 0.1 < pauses[-1] == 2


def test_sigterm_works_while_a_stream_hangs(serve, run, broker):
    server = serve(lambda request: request.hang())
    daemon = run(server.url)
    until(lambda: server.requests)
    assert daemon.stop() == 0
    assert broker.retained()["status"] == "offline"


def test_a_change_of_format_is_decoded_across(serve, run, music_wav, music_mp3, tmp_path):
    mono = ffmpeg("-i", music_wav, "-ar", 22_050, "-ac", 1, tmp_path / "mono.mp3")
    server = serve(lambda r: (r.send(music_mp3.read_bytes() + mono.read_bytes()), r.hang()))
    daemon = run(server.url, "--fast", "--json")
    until(lambda: len(daemon.estimates()) >= 56)
    assert len(server.requests) == 1
    assert daemon.estimates()[-1]["genre"] == "electronic"


@pytest.mark.parametrize(
    ("encoding", "expected"), [("utf-8", "Caf\ufffd <b>'s"), ("", "Café <b>'s")]
)
def test_titles_are_published_as_text(encoding, expected, serve, run, heard, music_mp3, config):
    framed = with_titles(music_mp3.read_bytes(), 4_000, [b"Caf\xe9 <b>'s"])

    def respond(request):
        request.begin("ICY 200 OK", icy_name="Caf\xe9", ICY_METAINT=4_000)
        request.pace(framed, MP3_BYTES_PER_SECOND)

    server = serve(respond)
    text = f'[[sources]]\nname = "radio"\ninput = "{server.url}"\ntitle_encoding = "{encoding}"'
    daemon = run("--config", config(text))
    until(lambda: heard.last("radio/genre") == "electronic" and heard.last("radio/title"))
    assert heard.last("radio/title") == expected
    assert server.requests[0][1]["Icy-MetaData"] == "1"
    daemon.stop()
    assert expected in streamgenre("report", "--segments", "--state-dir", daemon.state_dir).stdout


def test_a_thousand_titles_add_no_series(serve, run, music_mp3):
    titles = (b"song %d" % number for number in itertools.count())
    framed = with_titles(music_mp3.read_bytes() * 5, 1_000, titles)
    gate = threading.Event()

    def respond(request):
        request.send(framed[:60_000], icy_metaint=1_000)
        gate.wait(60)
        request.wfile.write(framed[60_000:])
        request.hang()

    daemon = run(serve(respond).url, "--fast", "--json")
    until(daemon.estimates)
    before = len(daemon.samples())
    gate.set()
    until(lambda: len(daemon.estimates()) > 140)
    assert len(daemon.samples()) == before


def test_hundreds_of_dropped_links_leave_nothing_behind(serve, run, music_mp3):
    junk = os.urandom(2_000)
    server = serve(lambda r: r.send(music_mp3.read_bytes()[:14_000] + junk))
    daemon = run(server.url, "--fast")
    process = psutil.Process(daemon.process.pid)

    def usage_after(requests):
        until(lambda: len(server.requests) >= requests, 200)
        samples = []
        for _ in range(30):  # the least of each is its value between two connections
            samples.append((process.memory_info().rss, process.num_threads(), process.num_fds()))
            time.sleep(0.013)
        return [min(values) for values in zip(*samples, strict=True)]

    before, after = usage_after(50), usage_after(250)
    assert after[0] - before[0] < 3 << 20
    assert after[1] == before[1]
    assert abs(after[2] - before[2]) <= 1
    assert len(daemon.log.splitlines()) < 30


def test_passwords_reach_the_server_and_nothing_else(serve, run, heard, music_mp3):
    def respond(request):
        if len(server.requests) == 1:
            return request.send(music_mp3.read_bytes()[:50_000])
        return request.begin("HTTP/1.0 401 CANARY")

    server = serve(respond)
    url = server.url.replace("//", "//user:CANARY@") + "/CANARY?token=CANARY"
    daemon = run(url, "--json")
    until(lambda: heard.last("127.0.0.1/event"))
    assert server.requests[0][0] == "/CANARY?token=CANARY"
    assert base64.b64decode(server.requests[0][1]["Authorization"].split()[1]) == b"user:CANARY"
    assert "HTTP 401" in heard.objects("127.0.0.1/event")[0]["message"]
    seen = [daemon.metrics_text(), daemon.stop(), daemon.log, heard.messages, daemon.estimates()]
    seen += [file.read_bytes() for file in daemon.state_dir.iterdir()]
    assert "CANARY" not in repr([*seen, streamgenre("doctor", url, "--broker", server.url).stdout])


def test_a_redirect_does_not_take_the_password_along(serve, run, live, config, tmp_path):
    elsewhere = serve(live)
    own = serve(lambda request: request.begin("HTTP/1.0 302 Found", location=elsewhere.url))
    (tmp_path / "radio_password").write_text("secret\n")
    text = f'[[sources]]\nname = "radio"\ninput = "{own.url}"\nusername = "user"'
    daemon = run("--config", config(text), "--json", env={"CREDENTIALS_DIRECTORY": tmp_path})
    until(daemon.estimates)
    assert base64.b64decode(own.requests[0][1]["Authorization"].split()[1]) == b"user:secret"
    assert "Authorization" not in elsewhere.requests[0][1]


@pytest.mark.parametrize(
    "content",
    [
        "#EXTM3U\nfile://{}\n",
        "ffconcat version 1.0\nfile {}\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:30\n#EXTINF:30,\nfile://{}\n#EXT-X-ENDLIST\n",
        "<html>Not found</html>",
    ],
)
def test_a_server_cannot_make_us_read_a_file(content, serve, run, heard, music_mp3):
    server = serve(lambda request: request.send(content.format(music_mp3).encode()))
    daemon = run(f"radio={server.url}", "--json")
    until(lambda: heard.last("radio/alarm/source_lost") == "on")
    assert daemon.estimates() == []
    assert "Traceback" not in daemon.log


def test_certificates_are_verified(serve, run, live, certificate, config):
    url = serve(live, certificate).url
    text = f"""
        [[sources]]
        name = "trusted"
        input = "{url}"
        ca_file = "{certificate[0]}"
        [[sources]]
        name = "unknown"
        input = "{url}"
    """
    daemon = run("--config", config(text), "--json")
    daemon.wait_for_log("unknown: its certificate is not trusted")
    until(lambda: daemon.estimates("trusted"))
    assert daemon.estimates("unknown") == []
