import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace
from openapi_spec_validator import validate

from streamgenre.model.file import write_model
from streamgenre.server.auth import signed
from tests.support import audio
from tests.support.commands import assert_one_line_error, json_lines, streamgenre
from tests.support.server import Server
from tests.support.waiting import until

TOKEN = {"STREAMGENRE_SERVER_TOKEN": "open sesame"}
BEARER = {"Authorization": "Bearer open sesame"}


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """One server for the tests that store nothing."""
    limits = {"STREAMGENRE_SERVER_MAX_MIB": 8, "STREAMGENRE_SERVER_MAX_MINUTES": 1}
    with Server(tmp_path_factory.mktemp("strict"), env=limits) as server:
        yield server


def clips(folder, count):
    music = audio.demo_part("electronic", 14, 16_000)
    return [
        audio.write_wav(folder / f"{n}.wav", music[100 * n :][:64_000], 16_000)
        for n in range(count)
    ]


def test_a_track_is_classified_kept_once_found_played_and_deleted(server, music_wav, tmp_path):
    tags = ("-metadata", "title=Nachtflug", "-metadata", "artist=Zoë <b>")
    song = audio.ffmpeg("-i", music_wav, *tags, tmp_path / "01 song.ogg")
    (expected,) = json_lines(streamgenre("classify", song, "--json", "--timeline").stdout)
    api = server()
    first = api.upload(song)
    track = first.json()
    assert first.status_code == 201
    assert (
        track.items()
        >= (expected | {"file": song.name, "title": "Nachtflug", "artist": "Zoë <b>"}).items()
    )
    again = api.http.post("/tracks", files={"file": ("../other name.ogg", song.read_bytes())})
    assert (again.status_code, again.json()) == (200, track)
    assert api.http.get(first.headers["location"]).json() == track
    assert len(list((api.state_dir / "library/audio").iterdir())) == 1

    assert [
        x["id"] for x in api.listed(q="zoe nacht", genre=track["genre"], min_confidence=0.4)
    ] == [track["id"]]
    assert api.listed(q="!!!") == api.listed(genre="polka") == api.listed(max_confidence=0.1) == []
    part = api.http.get(track["audio_url"], headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content, part.headers["content-type"]) == (
        206,
        song.read_bytes()[10:20],
        "audio/ogg",
    )
    assert [api.http.delete(f"/tracks/{track['id']}").status_code for _ in "12"] == [204, 404]
    assert api.http.get(track["audio_url"]).status_code == 404
    api.process.terminate()
    assert api.process.wait(20) == 0


def test_what_32_clients_were_told_is_stored_outlives_a_kill(server, tmp_path):
    api, files = server(), clips(tmp_path, 40)
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(api.upload, [file for file in files for _ in "12"]))
    api.process.kill()
    assert sorted(x.status_code for x in answers) == [200] * 40 + [201] * 40
    api = server()
    tracks = api.listed(limit=7)
    assert sorted(x["file"] for x in tracks) == sorted(file.name for file in files)
    for track in tracks:
        assert (
            api.http.get(f"/tracks/{track['id']}/audio").content
            == (tmp_path / track["file"]).read_bytes()
        )


def test_a_new_model_classifies_a_known_file_again(server, model, tmp_path):
    (clip,) = clips(tmp_path, 1)
    old = server().upload(clip).json()
    metadata = replace(model.metadata, name="loud", genres=tuple(map(str.upper, model.genres)))
    write_model(model.file._replace(metadata=metadata), tmp_path / "loud")
    new = server("--model", tmp_path / "loud").upload(clip).json()
    assert (new["genre"], new["added"]) == (old["genre"].upper(), old["added"])


def test_invocations_answer_as_classify_does_and_keep_nothing(strict, music_mp3):
    (expected,) = json_lines(streamgenre("classify", music_mp3, "--json").stdout)
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = strict.http.post(
        "/invocations", content=music_mp3.read_bytes(), headers=as_curl_sends_it
    )
    assert answer.json() == expected | {"file": "upload"}
    assert strict.listed() == []
    validate(strict.http.get("/openapi.json").json())


@pytest.mark.parametrize(
    "suffix",
    [
        "wav",
        "flac",
        "opus",
        "m4a",
        "aac",
        "aiff",
        "au",
        "wma",
        "ts",
        "webm",
        "mp2",
        "wv",
        "caf",
        "ac3",
    ],
)
def test_the_usual_formats_are_known_without_a_name(suffix, strict, music_wav, tmp_path):
    clip = audio.ffmpeg("-i", music_wav, "-t", 6, tmp_path / f"clip.{suffix}")
    answer = strict.http.post("/invocations", content=clip.read_bytes()).json()
    assert (answer["state"], round(answer["duration_seconds"])) == ("music", 6)


def test_a_64_bit_wav_is_classified(strict, music_wav, tmp_path):
    wav = audio.ffmpeg("-i", music_wav, "-t", 6, "-c:a", "pcm_s64le", tmp_path / "64.wav")
    assert strict.http.post("/invocations", content=wav.read_bytes()).json()["state"] == "music"


def test_an_mp3_with_a_large_cover_is_audio(strict, music_wav, tmp_path):
    cover = audio.ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "nullsrc=s=1500x1500,geq=random(1)*255",
        "-frames",
        1,
        tmp_path / "c.png",
    )
    song = audio.ffmpeg(
        "-i", music_wav, "-i", cover, "-map", 0, "-map", 1, "-c:v", "copy", tmp_path / "s.mp3"
    )
    assert cover.stat().st_size > 2**20
    assert (
        strict.http.post("/invocations", content=song.read_bytes()).json()["genre"] == "electronic"
    )


def test_a_playlist_opens_no_file_and_no_url(strict, serve, music_mp3):
    other = serve(lambda request: request.send(music_mp3.read_bytes()))
    url = other.url
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:30\n#EXTINF:30,\n{}\n#EXT-X-ENDLIST\n"
    for text in (
        hls.format(music_mp3),
        hls.format(f"{url}/a.mp3"),
        f"ffconcat version 1.0\nfile '{music_mp3}'\n",
        f"[playlist]\nFile1={url}/a.mp3\n",
    ):
        answer = strict.http.post("/tracks", params={"name": "list.m3u8"}, content=text)
        assert (answer.status_code, "not an audio file" in answer.json()["error"]) == (422, True)
    assert not other.requests


def test_bad_requests_say_why(strict, music_wav):
    for answer, status, words in (
        (strict.http.post("/tracks"), 422, "empty"),
        (strict.http.post("/tracks", content=music_wav.read_bytes()[:20_000]), 422, "too short"),
        (strict.http.post("/tracks", json={"file": str(music_wav)}), 422, "not an audio file"),
        (strict.http.post("/tracks", files={"x": (None, "text")}), 400, "no file"),
        (strict.http.get("/tracks?limit=0"), 422, "limit"),
        (strict.http.get("/tracks?min_confidence=70"), 422, "min_confidence"),
        (strict.http.get("/tracks/nonsense"), 404, "track_id"),
    ):
        assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text
    assert not list((strict.state_dir / "library/audio").iterdir())


def test_damaged_files_get_an_answer_or_a_reason(strict, music_wav, tmp_path):
    rng = np.random.default_rng(0)
    for suffix in ("wav", "mp3", "flac", "m4a", "ogg"):
        whole = audio.ffmpeg("-i", music_wav, "-t", 2, tmp_path / f"x.{suffix}").read_bytes()
        for _ in range(12):
            damaged = np.frombuffer(whole, "u1").copy()
            damaged[rng.integers(-300, 300, 6)] = rng.integers(256, size=6)
            assert strict.http.post("/invocations", content=damaged.tobytes()).status_code in (
                200,
                413,
                422,
            )
    assert "Traceback" not in strict.log


def test_too_large_is_refused_before_it_is_read(strict):
    with socket.create_connection(("127.0.0.1", strict.port), 30) as link:
        link.sendall(b"POST /tracks HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n")
        assert link.recv(12) == b"HTTP/1.1 413"
    for kind, start in (
        ("audio/wav", b""),
        (
            "multipart/form-data; boundary=x",
            b'--x\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n',
        ),
    ):
        chunks = iter([start, *[bytes(1 << 20)] * 9])
        answer = strict.http.post("/tracks", content=chunks, headers={"Content-Type": kind})
        assert (answer.status_code, "8 MiB" in answer.text) == (413, True)


def test_too_long_is_refused_whatever_the_header_says(strict, music_wav, tmp_path):
    honest = audio.ffmpeg(
        "-stream_loop", 2, "-i", music_wav, "-ar", 8000, tmp_path / "90.flac"
    ).read_bytes()
    silent_on_length = honest[:21] + bytes([honest[21] & 0xF0, 0, 0, 0, 0]) + honest[26:]
    for content in (honest, silent_on_length):
        answer = strict.http.post("/tracks", content=content)
        assert (answer.status_code, "limit of 1 minutes" in answer.text) == (413, True)
    assert strict.http.post("/invocations", content=honest[: len(honest) // 3]).status_code == 200


def test_ping_and_short_clips_are_answered_during_long_jobs(server, music_mp3):
    api = server()
    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(api.http.post, "/invocations", content=music_mp3.read_bytes() * 200)
            for _ in "123"
        ]
        time.sleep(1)
        assert api.http.get("/ping").status_code == 200
        assert api.upload(music_mp3).status_code == 201
        assert not any(job.done() for job in jobs)
        api.process.kill()


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example"},
    ],
)
def test_another_site_is_refused(headers, strict, music_mp3):
    assert strict.upload(music_mp3, headers=headers).status_code == 403
    assert strict.http.get("/tracks", headers=headers).status_code == 403


def test_a_token_guards_all_but_the_page_and_ping(server, music_mp3):
    api = server(env=TOKEN)
    track = api.upload(music_mp3, headers=BEARER | {"Host": "studio.example"}).json()
    own, key = f"/tracks/{track['id']}", track["audio_url"].partition("?")[2]
    for headers in ({}, {"Authorization": "Bearer open"}, {"Authorization": "Bearer ö".encode()}):
        for method, path in (
            *(
                ("GET", x)
                for x in ("/tracks", "/live", "/about", own, f"{own}/audio", f"{own}?{key}")
            ),
            *(("POST", x) for x in ("/tracks", "/invocations", "/uploads")),
            ("GET", f"/tracks/{'0' * 64}/audio?{key}"),
            ("DELETE", f"{own}?{key}"),
            ("DELETE", track["audio_url"]),
            ("POST", "/ping"),
        ):
            assert api.http.request(method, path, headers=headers).status_code == 401, path
    for path in ("/", "/page/main.js", "/ping", track["audio_url"]):
        assert api.http.get(path).status_code == 200
    assert "sesame" not in api.log + track["audio_url"]


def test_an_audio_key_cannot_be_made_without_the_token():
    path = f"/tracks/{'0' * 64}/audio"
    assert signed("sesame", path) == signed("sesame", path) != signed("changed", path)


def test_a_bad_address_gets_one_line(strict, tmp_path):
    for address, words in (
        ("0.0.0.0:0", "API token"),
        (f":{strict.port}", "in use"),
        ("x", "HOST:PORT"),
    ):
        assert_one_line_error(
            streamgenre("serve", "--listen", address, "--state-dir", tmp_path), words
        )


def test_as_an_endpoint_it_serves_the_trained_model_and_no_library(
    server, model, music_mp3, tmp_path
):
    (tmp_path / "model").mkdir()
    metadata = replace(model.metadata, genres=tuple(map(str.upper, model.genres)))
    write_model(model.file._replace(metadata=metadata), tmp_path / "model/model.sgmodel")
    api = server("--sagemaker", env=TOKEN | {"SAGEMAKER_BASE_DIR": tmp_path})
    headers = {"Host": "model.aws.local", "X-Amzn-SageMaker-Custom-Attributes": "timeline"}
    answer = api.http.post("/invocations", content=music_mp3.read_bytes(), headers=headers).json()
    assert answer["segments"][-1]["genre"] == "ELECTRONIC"
    assert [api.http.get(x).status_code for x in ("/ping", "/tracks", "/")] == [200, 404, 404]
    assert not api.state_dir.exists()


def test_live_sources_follow_the_daemons_and_the_broker(server, broker, run, heard, config):
    shared = config('[mqtt]\nclient_id = "studio"\n')
    daemon, api = (
        run("demo", "--config", shared),
        server("--broker", broker.url, "--config", shared),
    )

    def live():
        return api.http.get("/live").json()

    heard.client.publish("streamgenre/test/demo/alarm", b"\xff", retain=True)
    until(lambda: any(x["state"] == "music" and x["level_dbfs"] for x in live()["sources"]))
    assert "lost" not in daemon.log
    daemon.process.kill()
    until(
        lambda: (
            [(x["node"], x["source"], x["state"]) for x in live()["sources"]]
            == [("test", "demo", "unavailable")]
        )
    )
    broker.stop()
    until(lambda: live()["problem"] and live()["daemons"][0]["status"] == "unknown")
    broker.start()
    until(lambda: not live()["problem"])
