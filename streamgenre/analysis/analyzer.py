"""The one path from seconds of audio to windows. Each second is encoded once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from streamgenre.analysis.window import Window
from streamgenre.audio.decode import Block
from streamgenre.audio.preprocessing import Levels, Preprocessor
from streamgenre.model.graphs import Graphs
from streamgenre.model.runtime import Model
from streamgenre.util.arrays import Floats

# More audio in one call overflows a CPU's caches and gains nothing.
SECONDS_PER_CALL = 16


class StreamState:
    """What one pair of graphs carries from a stream's past. Zeros stand for 'nothing yet'."""

    def __init__(self, graphs: Graphs, *, keep_audio: bool = False) -> None:
        self.preprocess = Preprocessor(graphs.metadata.sample_rate, keep_audio=keep_audio)
        self.context = np.zeros(graphs.context_size, np.float32)
        self.encodings = np.zeros(
            (graphs.metadata.window_seconds - 1, graphs.encoding_size), np.float32
        )


class Analyzer:
    """Analyses one stream. With `keep_audio`, windows carry their last second, for the alarms."""

    def __init__(self, model: Model, *, keep_audio: bool = False) -> None:
        self._keep_audio = keep_audio
        self.end_seconds = 0
        self.heard_seconds = 0
        self.change_model(model)

    def change_model(self, model: Model) -> None:
        self.model = model
        self.states = [StreamState(x, keep_audio=self._keep_audio) for x in model.graphs]

    def restart(self) -> None:
        """Forget what was heard, but not the position."""
        self.heard_seconds = 0
        self.change_model(self.model)

    def windows(self, seconds: Iterable[Block]) -> Iterator[Window]:
        remaining = iter(seconds)
        while some := list(islice(remaining, SECONDS_PER_CALL)):
            yield from analyse([self], [some])[0]


def analyse(analyzers: Sequence[Analyzer], seconds: Sequence[list[Block]]) -> list[list[Window]]:
    """Advance streams of one model, each by the same number of seconds, in one batch."""
    model = analyzers[0].model
    results = [
        run_graphs(graphs, [analyzer.states[index] for analyzer in analyzers], seconds)
        for index, graphs in enumerate(model.graphs)
    ]
    levels, (genres, *others) = results[0]
    states = results[-1][1][1]
    new_song = others[2].ravel().tolist() if len(others) > 2 else [None] * len(levels)
    finite = np.isfinite(genres.sum(1) + states.sum(1)).tolist()
    rows = zip(levels, genres.tolist(), states.tolist(), new_song, finite, strict=True)
    windows: list[list[Window]] = [[] for _ in analyzers]
    for analyzer, found in zip(analyzers, windows, strict=True):
        for *values, usable in islice(rows, len(seconds[0])):
            analyzer.end_seconds += 1
            analyzer.heard_seconds += 1
            if usable:
                found.append(Window(analyzer.end_seconds, analyzer.heard_seconds, *values))  # type: ignore[arg-type]
    return windows


def run_graphs(
    graphs: Graphs, streams: Sequence[StreamState], seconds: Sequence[list[Block]]
) -> tuple[list[Levels], list[Floats]]:
    """The levels and the head's outputs, with a row for each second of each stream."""
    audio = np.empty((len(streams), len(seconds[0]), graphs.metadata.sample_rate), np.float32)
    levels = []
    for stream, blocks, rows in zip(streams, seconds, audio, strict=True):
        for block, row in zip(blocks, rows, strict=True):
            row[:], measured = stream.preprocess(block)
            levels.append(measured)
    contexts = np.array([stream.context for stream in streams])
    new, contexts = graphs.encode(audio.reshape(len(streams), -1), contexts)
    known = np.concatenate([np.array([stream.encodings for stream in streams]), new], 1)
    count, width = new.shape[1], graphs.metadata.window_seconds
    for stream, context, encodings in zip(streams, contexts, known, strict=True):
        stream.context[:] = context
        stream.encodings[:] = encodings[count:]
    windows = known[:, np.arange(count)[:, None] + np.arange(width)]
    return levels, graphs.predict(windows.reshape(-1, width, graphs.encoding_size))
