"""A loaded model: an encoder for new seconds, and a head for windows of their encodings."""

import logging
import os
import time
import timeit
from typing import Literal

import numpy as np

from streamgenre.arrays import Floats
from streamgenre.errors import ModelError
from streamgenre.model import providers
from streamgenre.model.file import ModelFile, model_path, read_model

log = logging.getLogger(__name__)

Provider = Literal["auto", "cpu", "cuda"]
STATES = ("music", "speech", "noise")


class Graphs:
    """One model file's two sessions."""

    def __init__(self, file: ModelFile, provider: str, threads: int) -> None:
        self.card = file.card
        encoder = file.cpu_encoder if provider == providers.CPU else b""
        self._encoder = providers.open_session(encoder or file.encoder, provider, threads)
        self._head = providers.open_session(file.head, provider, threads)
        self.provider: str = self._encoder.get_providers()[0]
        self.context_size: int = self._encoder.get_inputs()[1].shape[1]
        self.encoding_size: int = self._head.get_inputs()[0].shape[2]

    def encode(self, audio: Floats, context: Floats) -> tuple[Floats, Floats]:
        """(streams, seconds × rate) and contexts, to (streams, seconds, size) and the next ones."""
        encodings, context = self._encoder.run(None, {"audio": audio, "context": context})
        return encodings, context

    def judge(self, windows: Floats) -> list[Floats]:
        """(windows, seconds, size) to probabilities of genres and states, and an embedding."""
        outputs: list[Floats] = self._head.run(None, {"windows": windows})
        return outputs

    def try_out(self, streams: int) -> list[Floats]:
        """One second of noise for each of `streams`, through both graphs."""
        audio = np.sin(np.arange(streams * self.card.sample_rate, dtype=np.float32) ** 2)
        context = np.zeros((streams, self.context_size), np.float32)
        encodings, _ = self.encode(audio.reshape(streams, -1), context)
        return self.judge(encodings.repeat(self.card.window_seconds, 1))


class Model:
    """A model file, ready to run. Any number of threads may share one.

    With `provider="auto"` and an NVIDIA driver, both providers are timed on a batch of `streams`
    and the quicker is kept.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        provider: Provider = "cpu",
        threads: int = 1,
        streams: int = 1,
    ) -> None:
        self.path = model_path(path)
        self.file = read_model(self.path)
        self.card = self.file.card
        graphs = self._load(providers.CUDA if provider == "cuda" else providers.CPU, threads)
        if provider == "auto" and providers.has_nvidia_driver():
            try:
                rivals = (graphs, self._load(providers.CUDA, threads))
                graphs = min(rivals, key=lambda rival: _seconds_per_call(rival, streams))
            except ModelError as error:
                log.warning("running on the CPU: %s", error)
        self.provider = graphs.provider
        # The first gives the genre and the last the state. Usually they are one.
        self.graphs = [graphs]
        if not self.card.states:
            self.graphs.append(Graphs(read_model(model_path(None)), self.provider, threads))

    @property
    def genres(self) -> tuple[str, ...]:
        return self.card.genres

    def _load(self, provider: str, threads: int) -> Graphs:
        try:
            graphs = Graphs(self.file, provider, threads)
            genres, *others = graphs.try_out(1)
        except ModelError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no base class
            cause = providers.first_line(error)
            raise ModelError(f"{self.path}: the model does not run: {cause}") from None
        states_fit = not self.card.states or (self.card.states == STATES and bool(others))
        if genres.shape != (1, len(self.genres)) or not states_fit:
            raise ModelError(
                f"{self.path}: the model's outputs do not match the labels on its card"
            )
        if not np.isfinite(genres).all():
            raise ModelError(f"{self.path}: the model's outputs are not numbers")
        return graphs


def _seconds_per_call(graphs: Graphs, streams: int) -> float:
    return min(timeit.repeat(lambda: graphs.try_out(streams), timer=time.perf_counter, number=1))
