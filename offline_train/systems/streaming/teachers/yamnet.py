"""Google's YAMNet, run on LiteRT."""

from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from offline_train.systems.streaming.frontend import SAMPLE_RATE
from streamgenre.arrays import Floats

FILE = "yamnet.tflite"

_PATCH = 15_600
_USUAL_RMS = 0.1


class Yamnet:
    def __init__(self, folder: Path) -> None:
        self._net = Interpreter(str(folder / FILE), num_threads=1)
        self._net.allocate_tensors()
        self._input = self._net.get_input_details()[0]["index"]
        self._output = next(o for o in self._net.get_output_details() if o["shape"][-1] == 1024)

    def __call__(self, audio: Floats) -> Floats:
        """(seconds × rate) to (seconds, 1024). The clip is levelled, as the student hears it."""
        rows = []
        for second in (audio * _USUAL_RMS / (audio.std() + 1e-9)).reshape(-1, SAMPLE_RATE):
            self._net.set_tensor(self._input, second[-_PATCH:].astype(np.float32))
            self._net.invoke()
            rows.append(self._net.get_tensor(self._output["index"]).ravel())
        scale, zero = self._output["quantization"]
        embeddings: Floats = (np.array(rows, np.float32) - zero) * np.float32(scale)
        return embeddings
