"""A real virtual sound card: PulseAudio's null sink, whose monitor ALSA offers as an input."""

import ctypes.util
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.commands import environment
from tests.support.needs import program, require
from tests.support.waiting import until


class VirtualCard:
    def __init__(self):
        require(ctypes.util.find_library("portaudio"), "PortAudio is not installed")
        command = [program("pulseaudio"), "-n", "--exit-idle-time=-1", "--use-pid-file=no"]
        self._folder = Path(tempfile.mkdtemp())  # a socket's path must be short
        link = self._folder / "socket"
        self.env = {
            "PULSE_SERVER": f"unix:{link}",
            "HOME": self._folder,
            "XDG_RUNTIME_DIR": self._folder,
        }
        modules = (
            "module-null-sink sink_name=studio rate=48000 channels=2 norewinds=1",
            f"module-native-protocol-unix auth-anonymous=1 socket={link}",
        )
        self.server = self._spawn(*command, *(f"--load={module}" for module in modules))
        self._processes = [self.server]
        until(link.exists)

    def play(self, file):
        self._processes.append(self._spawn(program("paplay"), "--latency-msec=200", file))

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        shutil.rmtree(self._folder)

    def _spawn(self, *command):
        return subprocess.Popen(command, env=environment(self.env), stderr=subprocess.DEVNULL)
