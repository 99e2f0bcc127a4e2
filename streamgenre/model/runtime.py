"""A loaded model: its graphs, tried out, on the provider that suits."""

import functools
import hashlib
import logging
import os
import time
import timeit
from typing import Literal

import msgspec
import numpy as np

from streamgenre.errors import ModelError, StreamgenreError
from streamgenre.model import providers
from streamgenre.model.file import STATES, ModelFile, model_path, read_model
from streamgenre.model.graphs import Graphs, load_graphs

log = logging.getLogger(__name__)

Provider = Literal["auto", "cpu", "cuda"]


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
        file = read_model(self.path)
        self.metadata, self.version = file.metadata, _version(file)
        graphs = self._load(file, providers.CUDA if provider == "cuda" else providers.CPU, threads)
        if provider == "auto" and providers.has_nvidia_driver():
            try:
                rivals = (graphs, self._load(file, providers.CUDA, threads))
                graphs = min(rivals, key=lambda rival: _seconds_per_call(rival, streams))
            except ModelError as error:
                log.warning("running on the CPU: %s", error)
        self.provider = graphs.provider
        # The first gives the genre and the last the state. Usually they are one.
        self.graphs = [graphs]
        if not self.metadata.states:
            self.graphs.append(load_graphs(read_model(model_path(None)), self.provider, threads))

    @property
    def genres(self) -> tuple[str, ...]:
        return self.metadata.genres

    @functools.cached_property
    def file(self) -> ModelFile:
        """The file, read again: a daemon should not hold the graphs that it does not run."""
        return read_model(self.path)

    def _load(self, file: ModelFile, provider: str, threads: int) -> Graphs:
        try:
            graphs = load_graphs(file, provider, threads)
            genres, *others = graphs.warm_up(1)
        except StreamgenreError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no base class
            cause = providers.first_line(error)
            raise ModelError(f"{self.path}: the model does not run: {cause}") from None
        states_fit = not self.metadata.states or (self.metadata.states == STATES and bool(others))
        if genres.shape != (1, len(self.genres)) or not states_fit:
            raise ModelError(
                f"{self.path}: the model's outputs do not match the labels in its metadata"
            )
        if not np.isfinite(genres).all():
            raise ModelError(f"{self.path}: the model's outputs are not numbers")
        return graphs


def _version(file: ModelFile) -> str:
    """A model's name and a digest, which tell its stored results from another's."""
    digest = hashlib.sha256(msgspec.json.encode(file.metadata))
    for graph in file[1:]:
        digest.update(graph)
    return f"{file.metadata.name} {digest.hexdigest()[:8]}"


def _seconds_per_call(graphs: Graphs, streams: int) -> float:
    return min(timeit.repeat(lambda: graphs.warm_up(streams), timer=time.perf_counter, number=1))
