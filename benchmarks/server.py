"""The HTTP service: uploads beside `classify`, a large library, and the station's page."""

import contextlib
import dataclasses
import functools
import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from benchmarks.material import cost, joined_wav, show
from streamgenre import Model, classify_file
from streamgenre.airtime.ledger import DAY
from streamgenre.server.library.local import LocalStorage
from tests.server.test_storage import TIMELINE, record
from tests.support import station
from tests.support.audio import ffmpeg
from tests.support.broker import Mosquitto, Subscriber
from tests.support.commands import STREAMGENRE
from tests.support.needs import program
from tests.support.server import Server
from tests.support.waiting import until

REPEATS = 40
CLIENTS = 32
LIBRARY_TRACKS = 100_000
# Sources, and the days of ledger that each has.
STATIONS = ((1, 2), (8, 365), (80, 30))
ESTIMATE = json.dumps({"state": "music", "genre": "jazz", "confidence": 0.9, "level_dbfs": -20})
# Milliseconds from the start of the page's load until the frame that first shows an element.
SHOWN_AT = """(selector) => new Promise(function check(done) {
  requestAnimationFrame(() => document.querySelector(selector)
    ? setTimeout(() => done(performance.now())) : check(done));
})"""


def milliseconds(action, *arguments, **options):
    start = time.perf_counter()
    result = action(*arguments, **options)
    assert getattr(result, "is_success", True), result.text
    return 1e3 * (time.perf_counter() - start)


def median_ms(server, path, repeats=9, **options):
    return np.median([milliseconds(server.http.get, path, **options) for _ in range(repeats)])


def wav_second(second):
    return {"Range": f"bytes={192_000 * second}-{192_000 * (second + 1)}"}


def under_load(server, mp3, folder):
    """The same clips through `classify`, without its start-up, and from many clients at once."""
    bodies = [mp3.read_bytes() + bytes(REPEATS + n) for n in range(10 * CLIENTS)]
    (clips := folder / "clips").mkdir()
    for number, body in enumerate(bodies):
        (clips / f"{number}.mp3").write_bytes(body)
    one, every = (cost(*STREAMGENRE, "classify", path) for path in (mp3, clips))
    classify_rate = (len(bodies) - 1) / (every.seconds - one.seconds)
    cpu_ms = 1e3 * (every.cpu_seconds - one.cpu_seconds) / len(bodies)
    show("classify", f"{classify_rate:.1f} clips/s, {cpu_ms:.0f} ms of CPU each")

    process = psutil.Process(server.process.pid)
    for path in ("/invocations", "/tracks"):
        start, cpu_before, pings = time.perf_counter(), sum(process.cpu_times()[:2]), []
        with ThreadPoolExecutor(CLIENTS) as pool:
            uploads = [pool.submit(post_plainly, server, path, body) for body in bodies]
            while wait(uploads, 0.1).not_done:
                pings.append(milliseconds(server.http.get, "/ping"))
        rate = len(bodies) / (time.perf_counter() - start)
        cpu_ms = 1e3 * (sum(process.cpu_times()[:2]) - cpu_before) / len(bodies)
        assert {upload.result() for upload in uploads} <= {200, 201}
        show(
            f"{path} from {CLIENTS} clients",
            f"{rate:.1f} clips/s, {rate / classify_rate:.0%} of classify's, "
            f"{cpu_ms:.0f} ms of CPU each, /ping at most {max(pings):.0f} ms",
        )


def post_plainly(server, path, body):
    """The clients share the server's cores, so they use the lightest library."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", path, body)
        return connection.getresponse().status


def requests(tracks, folder):
    wav = ffmpeg(
        "-i", joined_wav(tracks, 30, 44_100, folder / "mono.wav"), "-ac", 2, folder / "a.wav"
    )
    mp3, model = ffmpeg("-i", wav, "-b:a", "192k", folder / "a.mp3"), Model()
    with Server(folder) as server:
        post = server.http.post
        for file in (mp3, wav):
            content = file.read_bytes()
            rounds = [
                (
                    milliseconds(classify_file, file, model=model),
                    milliseconds(post, "/invocations", content=content),
                    milliseconds(post, "/tracks", content=content + bytes(n)),  # a new file
                )
                for n in range(REPEATS)
            ]
            python, invoked, kept = np.median(rounds, 0)
            extra = f"/invocations {invoked - python:+.1f}, /tracks {kept - python:+.1f}"
            show(
                f"30 s {file.suffix}, {len(content) / 1e6:.1f} MB",
                f"Python {python:.1f} ms, {extra}",
            )

        under_load(server, mp3, folder)
        hour, too_long = (mp3.read_bytes() * count for count in (120, 250))
        start = time.perf_counter()
        url = post("/tracks", content=hour).json()["playback_url"]
        show("an hour of MP3", f"{time.perf_counter() - start:.1f} s")
        for minute in (0, 3, 59):
            took = median_ms(server, url, 3, headers=wav_second(60 * minute))
            show(f"playing it from minute {minute}", f"{took:.0f} ms")
        start = time.perf_counter()
        status = post("/tracks", content=too_long).status_code
        show(
            f"125 minutes, {len(too_long) >> 20} MiB",
            f"{status} after {time.perf_counter() - start:.1f} s",
        )


def large_library(_, folder):
    rng, genres = np.random.default_rng(0), Model().genres
    words = ["".join(rng.choice(list("etaoinshrdlu"), 5)) for _ in range(20_000)]
    with contextlib.closing(LocalStorage(folder / "state/library")) as storage:
        storage._db.execute("PRAGMA synchronous = OFF")
        for number in range(LIBRARY_TRACKS):
            title = " ".join(words[n] for n in rng.integers(len(words), size=4))
            track = record(number, title, genre=genres[number % 13], confidence=rng.random())
            storage.put(dataclasses.replace(track, added=f"{number:09}"), TIMELINE)
    with Server(folder) as server:
        for query in (
            "",
            "q=e",
            f"q={words[0]}",
            "genre=jazz&min_confidence=0.9",
            "genre=polka",
            "genre=speech",
            "limit=500",
            "after=000000100",
        ):
            took = median_ms(server, f"/tracks?{query}")
            show(f"/tracks?{query} among {LIBRARY_TRACKS:,}", f"{took:.0f} ms")
    show(
        "reindex", f"{cost(*STREAMGENRE, 'reindex', '--state-dir', folder / 'state').seconds:.1f} s"
    )


def station_page(_, folder):
    """Each of the station's routes and views, from one source to ten times a usual station."""
    with sync_playwright() as playwright, contextlib.ExitStack() as stack:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        for count, days in STATIONS:
            (own := folder / f"station-{count}").mkdir()
            names, now = [f"source-{n}" for n in range(count)], int(time.time())
            noon = now // DAY * DAY - DAY // 2
            for seed, name in enumerate(names):
                alarms = [("dead_air", x, x + 20) for x in range(now - days * DAY, now, DAY // 4)]
                segments = station.schedule(now - days * DAY, now, seed)
                station.write_ledger(own / "state", name, segments, alarms)
            station.write_recording(own / "state", names[0], noon, station.counting_tones(240))
            stack.callback((broker := Mosquitto(own)).stop)
            with Server(own, ("--broker", broker.url), {"STREAMGENRE_TIMEZONE": "UTC"}) as server:
                on_air = functools.partial(publish_estimates, server, broker, names)
                print(f"Sources: {count}, each with {days} days of ledger")
                time_station(server, browser, names[0], noon, on_air)


def publish_estimates(server, broker, names):
    until(lambda: not server.http.get("/live").json()["problem"])
    with Subscriber(broker.port) as daemon:
        for name in names:
            daemon.client.publish(f"streamgenre/test/{name}/estimate", ESTIMATE)
        until(lambda: len(daemon.messages) == len(names))


def time_station(server, browser, name, noon, on_air):
    date = time.strftime("%F", time.gmtime(noon))
    day = f"/sources/{name}/days/{date}"
    views = {"air": ".last-hour path", f"day/{name}/{date}": "#day .band path"}
    for view, selector in (views | {"library": "#no-results:not([hidden])"}).items():
        with browser.new_page() as page:
            times = []
            for _ in range(5):
                page.goto("about:blank")
                on_air()
                page.goto(f"{server.url}/#/{view}", wait_until="commit")
                times.append(page.evaluate(SHOWN_AT, selector))
        show(f"loading the page at #/{view}", f"{np.median(times):.0f} ms")
    for path in ("/live", "/live/last-hour", "/sources", day):
        show(path, f"{median_ms(server, path):.0f} ms")
    span = f"{day}/audio?start={noon}&end={noon + 240}"
    show("seeking in a recording", f"{median_ms(server, span, headers=wav_second(200)):.0f} ms")
    show("downloading 4 minutes as MP3", f"{median_ms(server, f'{span}&format=mp3', 1):.0f} ms")
    correction = {"source": name, "start": noon, "end": noon + 240, "label": "jazz"}
    took = milliseconds(server.http.post, "/corrections", json=correction)
    show("correcting 4 minutes", f"{took:.0f} ms")
