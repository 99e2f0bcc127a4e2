"""Icecast-like streams, listen links, and the messages for what does not play."""

import base64
import itertools
import socket
import threading

import numpy as np
import pytest

from streamgenre.audio.decode import read_bytes, read_file
from streamgenre.sources.stream import REPLAYING
from tests.support.audio import encoded_tone, ffmpeg
from tests.support.waiting import free_port, until
from tests.support.web import with_titles


@pytest.fixture(scope="module")
def mp3(tmp_path_factory):
    return encoded_tone(tmp_path_factory.mktemp("http") / "a.mp3", 500, 3)


@pytest.mark.parametrize(
    "form",
    [
        "mp3 -ar 32000 -b:a 32k",
        "mp3 -ar 44100 -b:a 320k",
        "mp3 -ar 22050 -q:a 5",
        "mp2 -b:a 192k",
        "adts -b:a 32k -ar 24000",
        "adts -b:a 192k",
    ],
)
def test_a_start_in_mid_frame_needs_little_more_than_a_second_of_bytes(form, music_wav, tmp_path):
    content = ffmpeg("-i", music_wav, "-t", 4, "-f", *form.split(), tmp_path / "a").read_bytes()
    needed = len(content) // 4 * 11 // 10 + 3000
    for start in range(2000, 3000, 97):
        done = threading.Event()

        def live(start=start, done=done):
            yield content[start : start + needed]
            assert done.wait(20), "the first second waits for more bytes"

        assert next(read_bytes(live())).seconds == 1
        done.set()


@pytest.mark.parametrize("form", ["wav", "flac", "mpegts", "flv -c:a aac", "matroska", "ac3"])
def test_other_formats_play_whatever_their_content_type(form, serve, listen, tmp_path):
    content = encoded_tone(tmp_path / "a", 700, 3.5, "-f", *form.split())
    listener = listen(serve(lambda r: r.send(content, content_type="audio/mpeg")).url, fast=False)
    listener.first_problem()
    assert listener.pitches() == [700] * 3


@pytest.mark.parametrize("codec", ["libvorbis", "libopus", "flac"])
def test_each_ogg_track_has_its_own_settings(codec, serve, listen, tmp_path):
    quality = {"libvorbis": "-q:a"}.get(codec, "-compression_level")
    links = [
        encoded_tone(tmp_path / "a.ogg", hertz, 2, "-c:a", codec, *options)
        for hertz, *options in (
            (400, quality, 3),
            (500, quality, 6),
            (600, "-ar", 24_000, "-ac", 2),
        )
    ]
    listener = listen(serve(lambda request: (request.send(b"".join(links)), request.hang())).url)
    listener.wait_for(5)
    assert listener.pitches()[:5] == [400, 400, 500, 500, 600]
    assert max(np.abs(second.samples).max() for second in listener.seconds) < 0.16


def test_no_audio_is_lost_between_ogg_tracks(serve, listen, tmp_path):
    links = [encoded_tone(tmp_path / "a.ogg", 500, 1.6) for _ in range(4)]
    listen(serve(lambda request: request.send(b"".join(links))).url).wait_for(6)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_titles_need_no_setting(encoding, serve, listen, mp3):
    framed = with_titles(mp3, 4000, ["Beyoncé".encode(encoding)])
    server = serve(lambda request: request.send(framed, status="ICY 200 OK", icy_metaint=4000))
    listener = listen(server.url)
    listener.wait_for(2)
    assert listener.title == "Beyoncé"


PLAYLISTS = {
    "bare.m3u": "{dead}\r\n{live}\r\n",
    "extinf.m3u": "#EXTINF:-1,Café\n{live}\n",
    "comment.m3u": "\ufeff# Listen\n\n{live}",
    "spaces.pls": "[playlist]\nNumberOfEntries=2\nFile1 = {dead}\nTitle1=a.b\nFile2 = {live}\n",
    "a.asx": '<ASX version="3"><Entry><REF HREF="mms://x"/><Ref href = "{xml}" /></Entry></asx>',
    "a.xspf": '<?xml version="1.0"?><playlist><track><location>{xml}</location></track></playlist>',
}


@pytest.mark.parametrize("saved", ["", "utf-8", "utf-16"])
@pytest.mark.parametrize("name", PLAYLISTS)
def test_a_listen_link_plays_from_a_server_or_a_file(name, saved, serve, listen, mp3, tmp_path):
    def respond(request):
        if content := {"/;stream=1?a&copy=2": mp3, f"/{name}": text.encode()}.get(request.path):
            return request.send(content)
        return request.begin("HTTP/1.0 404 Not Found")

    server = serve(respond)
    live = f"{server.url}/;stream=1?a&copy=2"
    text = PLAYLISTS[name].format(
        dead=f"{server.url}/dead", live=live, xml=live.replace("&", "&amp;")
    )
    if saved:
        (tmp_path / name).write_text(text.lstrip("\ufeff"), saved)
    listen(tmp_path / name if saved else f"{server.url}/{name}").wait_for(2)


def test_a_jingle_in_a_playlist_is_followed_by_the_next_entry(serve, listen, mp3, tmp_path):
    files = {
        "/": b"#EXTM3U\nad\nlive",
        "/ad": encoded_tone(tmp_path / "a.mp3", 900, 1),
        "/live": mp3,
    }
    listener = listen(serve(lambda request: request.send(files[request.path])).url)
    listener.wait_for(4)
    assert listener.pitches()[:4] == [900, 500, 500, 500]


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (b'HTTP/1.0 200 OK\r\n\r\n<?xml version="1.0"?>\n<MPD xmlns="">', "MPEG-DASH"),
        (b"HTTP/1.0 200 OK\r\n\r\n<!DOCTYPE html><title>Radio</title>", "a web page"),
        (b"HTTP/1.0 200 OK\r\n\r\nServer is full\n", "text that names no stream"),
        (b"HTTP/1.0 200 OK\r\n\r\n[playlist]\nFile1=file:///a.mp3", "names no HTTP"),
        (b"HTTP/1.0 200 OK\r\n\r\n#EXTM3U\n/SECRET?token=SECRET\n", "leads to no stream"),
        (b"HTTP/1.0 200 OK\r\n\r\n" + bytes(range(256)) * 99, "not audio"),
        (b"HTTP/1.0 200 OK\r\n\r\n", "is empty"),
        (b"ICY 401 SECRET\r\nSECRET\r\n\r\n", "HTTP 401; check the username"),
        (b"HTTP/1.0 403 No\r\n\r\n", "Referer"),
        (b"HTTP/1.0 302 Found\r\nLocation: /SECRET\r\n\r\n", "in a circle"),
        (b"HTTP/1.0 302 Found\r\nLocation: file:///SECRET\r\n\r\n", "not HTTP or HTTPS"),
        (b"SECRET\r\n", "does not speak HTTP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_names_its_cause_and_no_secret(answer, problem, serve, listen, caplog):
    caplog.set_level("DEBUG")
    url = serve(lambda request: request.wfile.write(answer)).url.replace("//", "//u:SECRET@")
    found = listen(f"{url}/SECRET?token=SECRET").first_problem()
    assert problem in found
    assert "SECRET" not in found + caplog.text


def test_failures_to_connect_name_their_cause(serve, listen, mp3):
    url = serve(lambda request: request.send(mp3)).url
    assert "TLS" in listen(url.replace("http", "https")).first_problem()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"u:SECRET@127.0.0.1:{closed.getsockname()[1]}"
        for scheme in ("http", "rtsp"):
            assert listen(f"{scheme}://{address}/a").first_problem() == "Connection refused"


def test_headers_and_the_login_go_only_to_the_source_s_own_server(serve, listen, mp3):
    elsewhere = serve(lambda request: request.send(mp3))
    own = serve(lambda request: request.send(f"{elsewhere.url}/a\n".encode()))
    headers = {"Referer": "https://radio.test/", "user-agent": "Player", "Cookie": "a=1"}
    listen(own.url, headers=headers, username="é", password="p:w").wait_for(2)
    sent, other = ({k.lower(): v for k, v in x.requests[0][1].items()} for x in (own, elsewhere))
    assert sent.items() >= {name.lower(): text for name, text in headers.items()}.items()
    assert base64.b64decode(sent["authorization"].split()[1]).decode() == "é:p:w"
    assert not other.keys() & {"referer", "cookie", "authorization"}
    assert other["user-agent"].startswith("streamgenre/")


def test_a_proxy_is_used_if_the_environment_names_one(serve, listen, mp3, monkeypatch):
    station, proxy = serve(lambda request: None), serve(lambda request: request.send(mp3))
    monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//u:p@"))
    monkeypatch.setenv("no_proxy", "")
    listen(f"{station.url}/live").wait_for(2)
    assert proxy.requests[0][0] == f"{station.url}/live"
    assert proxy.requests[0][1]["Proxy-Authorization"] == "Basic dTpw"


def test_the_same_audio_on_each_connection_is_live_only_once(serve, listen, music_wav, tmp_path):
    content = ffmpeg("-i", music_wav, "-t", 8.5, tmp_path / "a.mp3").read_bytes()
    listener = listen(serve(lambda request: request.send(content)).url, fast=False)
    until(lambda: len(listener.problems) >= 4)
    assert len(listener.seconds) == 8
    assert listener.problems[:4] == ["the stream ended", REPLAYING, REPLAYING, REPLAYING]


def test_a_burst_that_overlaps_what_was_heard_is_not_counted_twice(serve, listen, tmp_path):
    sweep = ("-f", "lavfi", "-i", "aevalsrc=0.3*sin(2*PI*(300+50*t)*t):d=14")
    file = ffmpeg(*sweep, "-b:a", "64k", tmp_path / "a.mp3")
    assert sum(block.seconds for block in read_file(file)) == pytest.approx(14)
    content = file.read_bytes()
    parts = itertools.chain([content[:67_000]], itertools.repeat(content[21_111:]))
    listener = listen(serve(lambda request: request.send(next(parts))).url, fast=False)
    until(lambda: REPLAYING in listener.problems)
    assert len(listener.seconds) in (13, 14)
    assert listener.pitches() == sorted(listener.pitches())


@pytest.mark.parametrize("interface", ["lo", "127.0.0.1"])
def test_multicast_is_joined_on_the_named_interface(interface, listen, tmp_path):
    group, port = "239.255.77.1", free_port() & ~1
    (tmp_path / "a.sdp").write_text(
        f"v=0\no=- 1 1 IN IP4 127.0.0.1\ns=A\nc=IN IP4 {group}/0\nt=0 0\n"
        f"m=audio {port} RTP/AVP 97\na=rtpmap:97 L16/8000/1\n"
    )
    listener, numbers = listen(tmp_path / "a.sdp", interface=interface), itertools.count()
    payload = (9000 * np.sin(2 * np.pi * np.arange(400) / 8)).astype(">i2").tobytes()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)

        def send():
            n = next(numbers)
            header = b"\x80\x61" + n.to_bytes(2) + (400 * n).to_bytes(4) + b"test"
            sender.sendto(header + payload, (group, port))
            return listener.seconds

        until(send)
    assert listener.pitches()[0] == 1000


def test_an_unknown_interface_is_named(listen):
    problem = listen(f"udp://127.0.0.1:{free_port()}", interface="aes67").first_problem()
    assert "'aes67' does not exist" in problem
