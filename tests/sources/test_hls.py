"""HLS from a server whose files each test writes. Segment n is 2 s of a tone of 300 + 100 n Hz."""

import contextlib
import gzip
import itertools
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamgenre.config.settings import SourceSettings
from streamgenre.errors import AudioError
from streamgenre.sources.hls import HlsPlayer, MediaSegment, Position, variant_urls
from streamgenre.sources.http_client import HttpClient
from tests.support.audio import encoded_tone, ffmpeg
from tests.support.needs import program
from tests.support.waiting import until

END = "#EXT-X-ENDLIST"


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    path = tmp_path_factory.mktemp("hls") / "a.ts"
    return [encoded_tone(path, 300 + 100 * n, 2, "-c:a", "aac") for n in range(5)]


def media(*lines, first=0):
    """A media playlist. Each line that is no tag is a segment."""
    body = [x if x.startswith("#") else f"#EXTINF:0.2,\n{x}" for x in map(str, lines)]
    head = ["#EXTM3U", "#EXT-X-TARGETDURATION:2", f"#EXT-X-MEDIA-SEQUENCE:{first}"]
    return "\n".join(head + body).encode()


def master(*uris):
    return ("#EXTM3U" + "".join(f"\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{x}" for x in uris)).encode()


@pytest.fixture
def site(serve, tones):
    """Serves `server.files`, of which each is bytes or a function of the request."""

    def respond(request):
        content = server.files.get(request.path[1:].partition("?")[0])
        if content is None:
            return request.begin("HTTP/1.0 404 Not Found")
        return content(request) if callable(content) else request.send(content)

    server = serve(respond)
    server.files = {str(n): tone for n, tone in enumerate(tones)}
    return server


def heard(listener):
    """The numbers of the segments that were played, once the stream has failed or ended."""
    listener.first_problem()
    return [(pitch - 300) // 100 for pitch, _ in itertools.groupby(listener.pitches())]


def redirect(location):
    return lambda request: request.begin("HTTP/1.0 302 Found", location=location)


@pytest.mark.parametrize("form", ["plain", "bom", "gzip", "redirect", "flawed tags"])
def test_a_playlist_plays_however_it_is_sent(form, site, listen):
    playlist = media(0, 1, 2, END)
    site.files["deep/list"] = media("../0", "x", "../2", END)
    site.files["deep/x"] = site.files["1"]
    site.files["live"] = {
        "plain": playlist,
        "bom": b"\xef\xbb\xbf" + playlist.replace(b"\n", b"\r\n"),
        "gzip": lambda request: request.send(gzip.compress(playlist), content_encoding="gzip"),
        "redirect": redirect("/deep/list"),
        "flawed tags": media(
            "#EXT-X-TARGETDURATION:2.5", "#EXT-X-PROGRAM-DATE-TIME:?", 0, 1, 2, END
        ),
    }[form]
    listener = listen(f"{site.url}/live")
    assert heard(listener) == [0, 1, 2]
    assert listener.problems[0] == "its playlist has ended"


@pytest.mark.parametrize("kind", ["mpegts", "fmp4"])
def test_segments_join_without_a_click(kind, site, listen, tmp_path):
    options = ("-c:a", "aac", "-hls_time", 1, "-hls_list_size", 0, "-hls_segment_type", kind)
    encoded_tone(tmp_path / "all.m3u8", 440, 6, *options)
    site.files = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    listener = listen(f"{site.url}/all.m3u8")
    listener.wait_for(6)
    samples = np.concatenate([second.samples[0] for second in listener.seconds[1:5]])
    assert np.abs(samples).reshape(-1, 100).max(axis=1).min() > 0.1  # its peak is 0.125


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_byte_ranges(honours_ranges, site, listen, tones):
    def respond(request):
        start, end = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        if honours_ranges:
            return request.send(whole[start : end + 1], status="HTTP/1.0 206 Partial")
        return request.send(whole)

    whole, sizes = b"".join(tones), [len(tone) for tone in tones]
    ranges = [f"#EXT-X-BYTERANGE:{x}" for x in (f"{sizes[1]}@{sizes[0]}", sizes[2], sizes[3])]
    site.files = {"all": respond, "live": media(*(x for r in ranges for x in (r, "all")), END)}
    assert heard(listen(f"{site.url}/live")) == [1, 2, 3]


def test_adverts_may_differ_in_every_way(site, listen, tmp_path):
    files = site.files
    files["pid"] = encoded_tone(tmp_path / "a.ts", 400, 2, "-c:a", "aac", "-streamid", "0:999")
    files["codec"] = encoded_tone(tmp_path / "a.ts", 500, 2.1, "-c:a", "mp3", "-ar", 24_000)
    files["packed"] = encoded_tone(tmp_path / "a.aac", 600, 2, "-write_id3v2", 1, "-ac", 2)
    parts = ["0", "pid", "codec", "packed"]
    for hertz, rate in ((700, 48_000), (800, 32_000)):
        encoded_tone(tmp_path / "a.m3u8", hertz, 2, "-ar", rate, "-hls_segment_type", "fmp4")
        files[f"map{rate}"] = (tmp_path / "init.mp4").read_bytes()
        files[f"m4s{rate}"] = (tmp_path / "a0.m4s").read_bytes()
        parts += ["#EXT-X-DISCONTINUITY", f'#EXT-X-MAP:URI="map{rate}"', f"m4s{rate}"]
    files["live"] = media(*parts, END)
    assert heard(listen(f"{site.url}/live")) == [0, 1, 2, 3, 4, 5]


def test_a_missing_or_broken_segment_is_skipped(site, listen):
    site.files |= {"junk": b"<html>" * 99, "live": media(0, "gone", 2, "junk", 4, END)}
    assert heard(listen(f"{site.url}/live")) == [0, 2, 4]


def test_a_segment_that_is_listed_just_before_it_exists_is_played(site, listen, tones):
    def late(request):
        site.files["1"] = tones[1]
        request.begin("HTTP/1.0 404 Not Found")

    site.files |= {"1": late, "live": media(0, 1, 2, END)}
    assert heard(listen(f"{site.url}/live")) == [0, 1, 2]


def test_a_playlist_may_be_half_a_segment_late(site, monkeypatch):
    class Clock:
        """Stands in for the time and for the stop event, so that waiting takes no time."""

        now = 0

        def monotonic(self):
            return self.now

        def wait(self, seconds):
            self.now += seconds

        def is_set(self):
            return False

    def playlist():
        return media(*range(2 + (clock.now >= 15))).replace(b"0.2,", b"10,")

    monkeypatch.setattr("streamgenre.sources.hls.time", clock := Clock())
    site.files["live"] = lambda request: request.send(playlist())
    url, position = f"{site.url}/live", Position()
    with contextlib.closing(HttpClient(SourceSettings(url), url)) as client:
        blocks = HlsPlayer(client, position, clock).play(playlist().decode(), url)
        with pytest.raises(AudioError, match="stopped advancing"):
            list(blocks)
    assert position.next_number == 3
    assert clock.now <= 16 + 20


def test_one_variant_plays_at_a_time_and_the_next_takes_over(site, listen):
    site.files |= {
        "live": master("gone", "failing", "good", "unused"),
        "good": media(0, 1, 2, 3, 4, first=0),
    }
    site.files["failing"] = lambda request: request.send(next(versions))
    versions = itertools.chain([media(0, 1)], itertools.repeat(media(0, 1, "x", "y", "z")))
    listener = listen(f"{site.url}/live")
    until(lambda: len(listener.seconds) >= 10)
    assert "/unused" not in [path for path, _ in site.requests]
    assert listener.problems == []
    assert heard(listener) == [0, 1, 2, 3, 4]


def test_a_frozen_playlist_is_not_replayed_though_its_urls_change(site, listen):
    def playlist(request):
        token = len(site.requests)
        request.send(media(*(f"{n}?token={token}" for n in range(newest + 1))))

    newest = 2
    site.files["live"] = playlist
    listener = listen(f"{site.url}/live")
    until(lambda: len(listener.problems) >= 2)
    assert listener.problems[:2] == ["its playlist has stopped advancing"] * 2
    assert heard(listener) == [1, 2]
    newest = 3
    until(lambda: heard(listener) == [1, 2, 3])


def test_a_live_playlist_that_ends_is_not_replayed(site, listen):
    site.files["live"] = media(0, 1)
    listener = listen(f"{site.url}/live")
    listener.wait_for(3)
    site.files["live"] = media(0, 1, 2, END)
    until(lambda: listener.problems.count("its playlist has ended") >= 3)
    assert heard(listener) == [0, 1, 2]


def test_one_connection_serves_many_requests(site, listen):
    def kept_alive(content):
        def respond(request):
            ports.add(request.client_address[1])
            request.close_connection = False
            request.send(content, status="HTTP/1.1 200 OK", content_length=len(content))

        return respond

    ports = set()
    site.files["live"] = media(0, 1, 2, END)
    site.files = {name: kept_alive(content) for name, content in site.files.items()}
    site.files["2"] = lambda request: request.hang()
    listen(f"{site.url}/live")
    until(lambda: site.requests and site.requests[-1][0] == "/2")
    assert len(ports) == 1


def test_a_cookie_from_the_master_playlist_is_sent_on(site, listen):
    def guarded(request):
        if request.headers["Cookie"] != "pass=1":
            return request.begin("HTTP/1.0 403 Forbidden")
        return request.send(media(0, 1, END))

    site.files |= {"a": guarded, "live": lambda r: r.send(master("a"), set_cookie="pass=1")}
    assert heard(listen(f"{site.url}/live")) == [0, 1]


def test_aes_128_is_decrypted_and_drm_is_named(site, listen, tones):
    key = bytes(range(16))
    for name, number, iv in (("a", 0, 7), ("b", 1, 0xABC)):  # a's IV is its sequence number
        command = [program("openssl"), "aes-128-cbc", "-K", key.hex(), "-iv", f"{iv:032x}"]
        site.files[name] = subprocess.check_output(command, input=tones[number])
    tag = '#EXT-X-KEY:METHOD=AES-128,URI="key"'
    lines = (tag, "a", f"{tag},IV=0x{0xABC:032X}", "b", "#EXT-X-KEY:METHOD=NONE", 2, END)
    site.files |= {"key": key, "live": media(*lines, first=7)}
    assert heard(listen(f"{site.url}/live")) == [0, 1, 2]
    site.files["drm"] = media(tag.replace("AES-128", "SAMPLE-AES"), 0)
    assert "DRM" in listen(f"{site.url}/drm").first_problem()


def test_no_part_of_a_playlist_opens_a_local_file(site, listen, music_wav, tmp_path):
    file = ffmpeg("-i", music_wav, "-t", 3, tmp_path / "a.ts")
    site.files["concat"] = f"ffconcat version 1.0\nfile {file}\n".encode()
    playlists = [master(f"file://{file}"), media(f"file://{file}", END), media("concat", END)]
    playlists.append(media(f'#EXT-X-MAP:URI="file://{file}"', 0, END))
    for number, playlist in enumerate(playlists):
        site.files[f"list{number}"] = playlist
        assert heard(listen(f"{site.url}/list{number}")) == []


def test_the_default_rendition_and_variants_without_video_come_first():
    playlist = """#EXTM3U
        #EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="Commentary",DEFAULT=NO,URI="other"
        #EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="Main",DEFAULT=YES,URI="main"
        #EXT-X-STREAM-INF:BANDWIDTH=9,CODECS="avc1.4d401e,mp4a.40.2"
        video
        #EXT-X-STREAM-INF:BANDWIDTH=2,CODECS="avc1.4d401e,mp4a.40.2",AUDIO="a"
        picture
        #EXT-X-STREAM-INF:BANDWIDTH=1,CODECS="mp4a.40.5"
        low"""
    assert variant_urls(playlist, "") == ["main", "low", "video"]


def play(windows):
    """The numbers that are played from playlists which list (first, last)."""
    position, played = Position(), []
    for first, last in windows:
        segments = [MediaSegment(number, 6, None) for number in range(first, last + 1)]
        for segment in position.new_segments(segments, ended=False):
            played.append(segment.number)
            position.next_number = segment.number + 1
    return played


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=1))
def test_stale_caches_cause_no_repeat(steps):
    newest = itertools.accumulate(step for step, _ in steps)
    played = play((n - lag, n - lag + 9) for n, (_, lag) in zip(newest, steps, strict=True))
    assert all(later > earlier for earlier, later in itertools.pairwise(played))


@pytest.mark.parametrize(
    ("windows", "played"),
    [
        ([(50, 55), (0, 1), (0, 1), (0, 1)], [54, 55]),  # restarted, and frozen
        ([(50, 55), (0, 3), (0, 2), (0, 3)], [54, 55]),  # the same, behind caches that differ
        ([(50, 55), (0, 1), (0, 2), (0, 3)], [54, 55, 2, 3]),
        ([(50, 55), (20, 25), (0, 1), (0, 2)], [54, 55, 2]),  # restarted twice
        ([(0, 5), (0, 8)], [4, 5, 6, 7, 8]),
        ([(0, 5), (0, 500)], [4, 5, 499, 500]),  # after an outage, with a long rewind window
    ],
)
def test_play_goes_on_at_the_live_edge(windows, played):
    assert play(windows) == played
