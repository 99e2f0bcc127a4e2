import contextlib
import csv
import itertools
import os

import numpy as np
import pytest
from hypothesis import settings

from streamgenre import Model
from tests.support import audio, needs
from tests.support.aws import Services
from tests.support.broker import Mosquitto, Subscriber
from tests.support.commands import Daemon, environment
from tests.support.server import Server
from tests.support.web import WebServer, make_certificate

HEAVY = ("cluster", "formats", "papers", "server", "training")

os.environ["OMP_NUM_THREADS"] = "1"  # the workers already share the cores
for name in set(os.environ) - set(environment()):
    del os.environ[name]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Tests that fill the cores come last, so that they starve no daemon that runs in real time."""
    items.sort(key=lambda item: item.path.parent.name in HEAVY)


@pytest.fixture(scope="session")
def model():
    return Model()


@pytest.fixture(scope="session")
def sample():
    """Real clips: their paths and labels."""
    folder = needs.shared("corpus/sample")
    with (folder / "labels.csv").open() as table:
        return {folder / row["file"]: row["labels"] for row in csv.DictReader(table)}


@pytest.fixture(scope="session")
def music_wav(tmp_path_factory):
    """30 s of electronic music in stereo."""
    music = audio.demo_part("electronic", 30)
    path = tmp_path_factory.mktemp("audio") / "music.wav"
    return audio.write_wav(path, np.column_stack([music, 0.8 * music]))


@pytest.fixture(scope="session")
def music_mp3(music_wav):
    """The same at 8,000 bytes a second, as a stream would send it."""
    bare = ("-write_xing", 0, "-id3v2_version", 0)
    return audio.ffmpeg("-i", music_wav, "-b:a", "64k", *bare, music_wav.with_suffix(".mp3"))


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def broker(tmp_path, cleanup):
    mosquitto = Mosquitto(tmp_path)
    cleanup.callback(mosquitto.stop)
    return mosquitto


@pytest.fixture
def heard(broker, cleanup):
    return cleanup.enter_context(Subscriber(broker.port))


@pytest.fixture
def run(tmp_path, broker, cleanup):
    """Starts daemons that publish to the test's broker, unless told of another."""
    numbers = itertools.count()

    def start(*arguments, env=None, **options):
        variables = {"STREAMGENRE_BROKER": broker.url} | (env or {})
        daemon = Daemon(tmp_path / f"daemon-{next(numbers)}", arguments, env=variables, **options)
        cleanup.callback(daemon.process.wait)
        cleanup.callback(daemon.process.kill)
        return daemon

    return start


@pytest.fixture
def server(tmp_path, cleanup):
    """Starts `streamgenre serve`. All of a test's servers share one state folder."""

    def start(*arguments, env=None):
        return cleanup.enter_context(Server(tmp_path, arguments, env))

    return start


@pytest.fixture(scope="session")
def aws_services():
    with contextlib.ExitStack() as stack:
        yield Services(stack)


@pytest.fixture
def aws(aws_services, monkeypatch):
    """An empty bucket and table, with the variables that name them set."""
    variables = aws_services.fresh()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


@pytest.fixture
def serve(cleanup):
    def start(respond, certificate=None):
        server = WebServer(respond, certificate)
        cleanup.callback(server.close)
        return server

    return start


@pytest.fixture
def cluster(tmp_path_factory, cleanup):
    from tests.support.dask import Cluster

    return Cluster(tmp_path_factory.mktemp("dask"), cleanup)


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "config.toml").write_text(text)
        return tmp_path / "config.toml"

    return write
