"""The daemon's loop: it waits for audio, has it analysed, checks the sources and applies reloads.

Nothing in the loop may block. At a reload, the loader thread opens files, models and devices.
"""

import ctypes
import gc
import logging
import queue
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from streamgenre.config.settings import Settings, SourceSettings
from streamgenre.daemon import systemd
from streamgenre.daemon.batches import BatchAnalyser
from streamgenre.daemon.monitor import Monitor
from streamgenre.daemon.outputs import Outputs
from streamgenre.daemon.runtime_config import RuntimeConfig, capture_settings, load_config
from streamgenre.errors import StreamgenreError
from streamgenre.outputs.console import Console
from streamgenre.sources.capture import Capture
from streamgenre.sources.feed import Feed

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.9
_TRIM_SECONDS = 10
# Many sources are cheaper in batches, so the loop waits up to 30 ms for more to be ready.
_BATCH_WAIT_SECONDS_PER_SOURCE, _MAX_BATCH_WAIT_SECONDS = 0.00025, 0.03
_FIXED_UNTIL_RESTART = (
    "node", "broker", "mqtt", "metrics", "state_dir", "home_assistant", "home_assistant_prefix",
)  # fmt: skip
# Freed buffers leave holes in glibc's heap that would stay resident. Other C libraries lack both
# the habit and the function.
_trim_heap = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)


class Daemon:
    """Runs the sources, their analysis and the outputs.

    `read_settings` is called at each reload, and told whether a source must be named.
    """

    def __init__(
        self,
        settings: Settings,
        read_settings: Callable[[bool], Settings],
        console: Console,
        *,
        fast: bool = False,
        repeat_demo: bool = False,
    ) -> None:
        # Else each full garbage collection would pause the loop to look through the modules again.
        gc.collect()
        gc.freeze()
        self._read_settings = read_settings
        self._config = load_config(settings)
        self._started_with = self._config.settings
        self._outputs = Outputs(self._config, console, fast=fast)
        self._capture = Capture(fast=fast, repeat_demo=repeat_demo)
        self._monitors: dict[str, Monitor] = {}
        # Unlike an Event, this queue is safe in a signal handler and in a sound card's callback.
        self._woken: queue.SimpleQueue[Monitor | None] = queue.SimpleQueue()
        self._stop_asked = self._reload_asked = False
        self._batches = BatchAnalyser(self._outputs.metrics.inference.observe)
        self._loader = ThreadPoolExecutor(1, "loader")
        self._loading: Future[RuntimeConfig] | None = None

    def run(self, on_ready: Callable[[], None]) -> int:
        """Until a signal, or until every source has ended. Returns the exit status."""
        self._apply(self._config)
        self._outputs.start(self._config.settings)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        try:
            self._capture.start({x.feed: x.settings for x in self._monitors.values()})
            systemd.notify("READY=1")
            on_ready()
            self._loop()
            failed = any(x.feed.ended and x.feed.problem for x in self._monitors.values())
        finally:
            systemd.notify("STOPPING=1")
            for monitor in self._monitors.values():
                monitor.close("the daemon has stopped")
            saved = self._outputs.stop(hurried=lambda: self._stop_asked)
        return int(failed or not saved or self._json_reader_gone)

    @property
    def _json_reader_gone(self) -> bool:
        json = self._outputs.console.json
        return json is not None and json.reader_gone

    def _on_signal(self, number: int, _: object) -> None:
        # A terminal that closes sends SIGHUP too, and then it means 'stop'.
        if number == signal.SIGHUP and not self._outputs.console.terminal_has_closed:
            self._reload_asked = True
        else:
            self._stop_asked = True
        self._woken.put(None)

    def _loop(self) -> None:
        watchdog = systemd.Watchdog()
        interval = min(_CHECK_SECONDS, watchdog.interval_seconds)
        next_check = next_trim = 0.0
        while not (self._stop_asked or self._json_reader_gone):
            # The slack lets the checks share the audio's wake-up.
            ready = self._wait(max(0, next_check + interval / 4 - time.monotonic()))
            self._batches.submit(ready, self._config.model.provider)
            self._advance_reload()
            monitors = self._monitors.values()
            ended = all(monitor.finished for monitor in monitors)
            if ended or time.monotonic() >= next_check:
                next_check = time.monotonic() + interval
                for monitor in monitors:
                    monitor.check()
                watchdog.feed(f"{sum(x.status.up for x in monitors)} of {len(monitors)} sources up")
                self._outputs.beat()
            if time.monotonic() >= next_trim:
                next_trim = time.monotonic() + _TRIM_SECONDS
                _trim_heap(0)
            if ended:
                return

    def _wait(self, timeout: float) -> list[Monitor]:
        """Gather the monitors that have audio. Meanwhile, publish what the workers finish."""
        try:
            woken = [] if self._batches.busy else [self._woken.get(timeout=timeout)]
        except queue.Empty:
            return []
        if others := len(self._monitors) - 1:
            wait = min(_MAX_BATCH_WAIT_SECONDS, others * _BATCH_WAIT_SECONDS_PER_SOURCE)
            deadline = time.monotonic() + wait
            self._batches.publish_finished(wait)
            time.sleep(max(0, deadline - time.monotonic()))
        woken += [self._woken.get_nowait() for _ in range(self._woken.qsize())]
        return [x for x in dict.fromkeys(woken) if x and not x.feed.stopped.is_set()]

    def _advance_reload(self) -> None:
        """Apply a reload that has finished loading, and start one that was asked for."""
        if self._loading and self._loading.done():
            self._finish_reload(self._loading)
            self._loading = None
            systemd.notify("READY=1")
        if self._reload_asked and not self._loading:
            self._reload_asked = False
            systemd.notify("RELOADING=1")
            self._loading = self._loader.submit(self._load)
            self._loading.add_done_callback(lambda _: self._woken.put(None))

    def _load(self) -> RuntimeConfig:
        names_sources = [x.input for x in self._config.settings.sources] != ["default"]
        config = load_config(self._read_settings(names_sources), self._config)
        self._outputs.logbook.claim(config.settings.sources)
        return config

    def _finish_reload(self, loaded: Future[RuntimeConfig]) -> None:
        error = loaded.exception()
        self._outputs.config_ok = error is None
        if error:  # of any kind, since the running settings are known to work
            unforeseen = None if isinstance(error, StreamgenreError) else error
            log.error("reload refused, the old settings stay: %s", error, exc_info=unforeseen)
            return
        config = loaded.result()
        for name in _FIXED_UNTIL_RESTART:
            if getattr(config.settings, name) != getattr(self._started_with, name):
                log.warning("the new value of %r needs a restart", name)
        self._loader.submit(self._open_sources, {x.feed: x.settings for x in self._apply(config)})
        log.info("reloaded")

    def _open_sources(self, sources: dict[Feed, SourceSettings]) -> None:
        try:
            self._capture.start(sources)
        except Exception:  # the executor would hide it; the sources will raise source_lost
            log.exception("the new sources could not be opened")

    def _apply(self, config: RuntimeConfig) -> list[Monitor]:
        """Switch to `config`. Returns the monitors whose sources have yet to be opened."""
        self._batches.publish_finished(None)  # no worker may see its model change
        log.info("model %r on %s", config.model.metadata.name, config.model.provider)
        self._config = config
        wanted = {source.name: source for source in config.settings.sources}
        kept = {}
        for name, monitor in self._monitors.items():
            if name not in wanted:
                monitor.close("the source was removed from the settings")
                monitor.withdraw()
            elif capture_settings(wanted[name]) != capture_settings(monitor.settings):
                monitor.close("the source's settings have changed")
            else:
                kept[name] = monitor
                monitor.configure(wanted[name], config)
        self._outputs.configure(config)
        self._monitors = {
            name: kept.get(name) or Monitor(source, config, self._outputs, self._woken.put)
            for name, source in wanted.items()
        }
        self._outputs.show([monitor.status for monitor in self._monitors.values()])
        return [monitor for name, monitor in self._monitors.items() if name not in kept]
