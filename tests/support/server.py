"""`streamgenre serve` on a free port, with a client."""

import itertools
import re
import subprocess

import httpx

from tests.support.commands import STREAMGENRE, environment
from tests.support.waiting import free_port, until

_NUMBERS = itertools.count()


class Server:
    def __init__(self, folder, arguments=(), env=None):
        self.state_dir, self._log = folder / "state", folder / f"server-{next(_NUMBERS)}.log"
        options = ("--listen", "127.0.0.1:0", "--state-dir", self.state_dir, *arguments)
        variables = {"STREAMGENRE_BROKER": f"mqtt://127.0.0.1:{free_port()}"} | (env or {})
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*STREAMGENRE, "serve", *map(str, options)], env=environment(variables), stderr=log
            )

    def __enter__(self):
        until(lambda: "serving at" in self.log or self.process.poll() is not None, 120)
        assert "serving at" in self.log
        self.port = int(re.search(r"serving at http://.*:(\d+)/", self.log)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def upload(self, path, **options):
        return self.http.post(
            "/tracks", params={"name": path.name}, content=path.read_bytes(), **options
        )

    def listed(self, **query):
        """Every page."""
        tracks, after = [], ""
        while after is not None:
            page = (
                self.http.get("/tracks", params=query | {"after": after}).raise_for_status().json()
            )
            tracks, after = tracks + page["tracks"], page["next"]
        return tracks
