"""The three kinds of model, behind one interface: encode new seconds, then classify windows."""

import functools
from abc import ABC, abstractmethod

import numpy as np

from streamgenre.errors import require_extra
from streamgenre.model import providers
from streamgenre.model.file import ModelFile
from streamgenre.util.arrays import Floats


class Graphs(ABC):
    """In a window, encodings of zeros stand for the seconds before the stream began."""

    context_size = 0
    encoding_size: int

    def __init__(self, file: ModelFile, provider: str, threads: int) -> None:
        self.metadata = file.metadata
        self._head = providers.open_session(file.head, provider, threads)
        self.provider: str = self._head.get_providers()[0]

    @abstractmethod
    def encode(self, audio: Floats, context: Floats) -> tuple[Floats, Floats]:
        """(streams, seconds × rate) and contexts, to (streams, seconds, size) and the next ones."""

    def predict(self, windows: Floats) -> list[Floats]:
        """(windows, seconds, size) to probabilities of genres, then of states, and an embedding."""
        outputs: list[Floats] = self._head.run(None, {"windows": windows})
        return outputs

    def warm_up(self, streams: int) -> list[Floats]:
        """One second of noise for each of `streams`, through both steps."""
        audio = np.sin(np.arange(streams * self.metadata.sample_rate, dtype=np.float32) ** 2)
        context = np.zeros((streams, self.context_size), np.float32)
        encodings, _ = self.encode(audio.reshape(streams, -1), context)
        return self.predict(encodings.repeat(self.metadata.window_seconds, 1))


class Streaming(Graphs):
    """An encoder graph that carries its context from call to call, as in the default model."""

    def __init__(self, file: ModelFile, provider: str, threads: int) -> None:
        super().__init__(file, provider, threads)
        encoder = file.cpu_encoder if provider == providers.CPU else b""
        self._encoder = providers.open_session(encoder or file.encoder, provider, threads)
        self.context_size = self._encoder.get_inputs()[1].shape[1]
        self.encoding_size = self._head.get_inputs()[0].shape[2]

    def encode(self, audio: Floats, context: Floats) -> tuple[Floats, Floats]:
        encodings, context = self._encoder.run(None, {"audio": audio, "context": context})
        return encodings, context


class WholeWindow(Graphs):
    """The head reads one window's samples, so a second is its own encoding."""

    def __init__(self, file: ModelFile, provider: str, threads: int) -> None:
        super().__init__(file, provider, threads)
        self.encoding_size = self.metadata.sample_rate

    def encode(self, audio: Floats, context: Floats) -> tuple[Floats, Floats]:
        return audio.reshape(len(audio), -1, self.encoding_size), context

    def predict(self, windows: Floats) -> list[Floats]:
        predict_one, length = super().predict, self.metadata.window_seconds
        return [np.concatenate([predict_one(looped(x, length)[None])[0] for x in windows])]


class HandCrafted(Graphs):
    """A second's encoding is its features, and the head reads their mean over the window."""

    def __init__(self, file: ModelFile, provider: str, threads: int) -> None:
        super().__init__(file, provider, threads)
        require_extra("features", "librosa")
        from streamgenre.model.features import extract_features

        self._describe = functools.partial(
            extract_features,
            sample_rate=self.metadata.sample_rate,
            names=self.metadata.features,
            denoise=self.metadata.denoise,
        )
        self.encoding_size = self._head.get_inputs()[0].shape[1]

    def encode(self, audio: Floats, context: Floats) -> tuple[Floats, Floats]:
        rows = self._describe(audio.reshape(-1, self.metadata.sample_rate))
        return rows.reshape(len(audio), -1, self.encoding_size), context

    def predict(self, windows: Floats) -> list[Floats]:
        return super().predict(np.array([mean_of_heard(window) for window in windows]))


def load_graphs(file: ModelFile, provider: str, threads: int) -> Graphs:
    if file.encoder:
        return Streaming(file, provider, threads)
    return (HandCrafted if file.metadata.features else WholeWindow)(file, provider, threads)


def looped(seconds: Floats, length: int) -> Floats:
    """The samples of `length` seconds. What was heard repeats, because no model learnt on gaps."""
    return np.resize(seconds[seconds.any(1).argmax() :], length * seconds.shape[1])


def mean_of_heard(rows: Floats) -> Floats:
    return np.asarray(rows.sum(0) / max(1, int(rows.any(1).sum())), np.float32)
