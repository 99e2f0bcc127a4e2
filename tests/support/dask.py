"""A Dask scheduler and two worker processes, on loopback."""

import subprocess
import sys

from distributed import Client

from tests.support.commands import environment
from tests.support.waiting import free_port, listening, until

_QUIET = {"DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]"}


class Cluster:
    def __init__(self, folder, stack):
        self._folder, self._stack, port = folder, stack, free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self._start("scheduler", "--port", port)
        until(lambda: listening(port))
        self.client = stack.enter_context(Client(self.address, set_as_default=False))
        self.workers = {name: self._start_worker(name) for name in ("a", "b")}
        self.client.wait_for_workers(2, 120)

    def kill_a_busy_worker(self):
        def busy():
            names = self.client.run_on_scheduler(
                lambda dask_scheduler: [
                    x.name for x in dask_scheduler.workers.values() if x.processing
                ]
            )
            return names and names[0]

        self.workers[until(busy, 120)].kill()

    def _start_worker(self, name):
        return self._start(
            "worker",
            self.address,
            "--name",
            name,
            "--nthreads",
            1,
            "--no-nanny",
            "--local-directory",
            self._folder,
        )

    def _start(self, *arguments):
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        command = [sys.executable, "-m", "dask", *map(str, arguments), *local]
        with (self._folder / "dask.log").open("a") as log:
            process = subprocess.Popen(
                command, env=environment(_QUIET), stderr=log, cwd=self._folder
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process
