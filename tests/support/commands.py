"""The commands, run as users run them."""

import json
import os
import re
import subprocess
import sys
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import until

STREAMGENRE = (sys.executable, "-m", "streamgenre")
_INHERITED = re.compile(
    "STREAMGENRE_|AWS_|SAGEMAKER_|INVOCATION_ID|NOTIFY_SOCKET|JOURNAL_STREAM|STATE_DIR|.*_proxy",
    re.I,
)


def environment(more=None):
    own = {name: value for name, value in os.environ.items() if not _INHERITED.match(name)}
    return own | {name: str(value) for name, value in (more or {}).items()}


def streamgenre(*arguments, env=None, **options):
    command = [*STREAMGENRE, *map(str, arguments)]
    return subprocess.run(command, env=environment(env), capture_output=True, text=True, **options)


def with_local_broker_on(port):
    """The real default port may belong to this machine's own broker."""
    code = (
        "from streamgenre.outputs import mqtt;"
        "from streamgenre.cli.main import main;"
        f"mqtt.LOCAL_BROKER = '127.0.0.1:{port}'; main()"
    )
    return sys.executable, "-c", code


def json_lines(text):
    return list(map(json.loads, text.splitlines()))


def assert_one_line_error(result, *words):
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for word in words:
        assert word in result.stderr


class Daemon:
    """`streamgenre run`, as the node `test`, with its state and its output in `folder`."""

    def __init__(self, folder, arguments, *, env=None, command=STREAMGENRE, **options):
        folder.mkdir(exist_ok=True)
        self.state_dir, self._out, self._log = folder / "state", folder / "out", folder / "log"
        fixed = {"NODE": "test", "METRICS": "127.0.0.1:0", "STATE_DIR": self.state_dir}
        variables = {f"STREAMGENRE_{name}": value for name, value in fixed.items()} | (env or {})
        with self._out.open("w") as out, self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "run", *map(str, arguments)],
                env=environment(variables),
                **{"stdout": out, "stderr": log} | options,
            )

    @property
    def log(self):
        return self._log.read_text()

    def estimates(self, source=None):
        whole_lines = self._out.read_text().rpartition("\n")[0]
        return [x for x in json_lines(whole_lines) if source in (None, x["source"])]

    def wait_for_log(self, text):
        until(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log

    @property
    def metrics_address(self):
        self.wait_for_log("metrics at ")
        return re.search(r"metrics at http://(\S+)/metrics", self.log)[1]

    def metrics_text(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics_address}/metrics") as response:
            return response.read().decode()

    def samples(self):
        return [
            x
            for family in text_string_to_metric_families(self.metrics_text())
            for x in family.samples
        ]

    def metric(self, name, /, **labels):
        """The sum of the series that have these labels, or None if there is none."""
        named = (x for x in self.samples() if x.name == f"streamgenre_{name}")
        values = [x.value for x in named if labels.items() <= x.labels.items()]
        return sum(values) if values else None

    def stop(self):
        self.process.terminate()
        return self.process.wait(20)
