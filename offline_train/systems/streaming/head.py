"""The head, which reads a window of encodings and gives the state, the genre and song changes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.systems.streaming.encoder import (
    EMBEDDING,
    ENCODING_PARTS,
    SONG_PARTS,
    STATE_FEATURES,
)
from streamgenre.model.file import STATES

WINDOW_SECONDS = 12

_HIDDEN = 24
_PRESENT_BONUS = 30.0


class Outputs(NamedTuple):
    """Logits, but for `embedding`. `song_starts` has one for each second of the window."""

    genres: Tensor
    states: Tensor
    embedding: Tensor
    song_starts: Tensor


class Head(nn.Module):
    """A BiLSTM reads each second's state features and its likeness to the window's other seconds.

    It gives the state, song starts, and weights for the mean of the embeddings. The genre is linear
    in that mean: a few thousand clips can fit that, and custom labels need only a new last layer.
    """

    pair_sums: Tensor

    def __init__(self, genres: int) -> None:
        super().__init__()
        inputs = STATE_FEATURES + WINDOW_SECONDS + len(SONG_PARTS)
        self.lstm = nn.LSTM(inputs, _HIDDEN, batch_first=True, bidirectional=True)
        self.attention = nn.Linear(2 * _HIDDEN, 1)
        self.song_start = nn.Linear(2 * _HIDDEN + len(SONG_PARTS), 1)
        self.state = nn.Linear(2 * _HIDDEN, len(STATES))
        self.genre = nn.Linear(EMBEDDING, genres)
        # For each second, the pairs of seconds that lie across it, before it, and from it on.
        after = torch.ones(WINDOW_SECONDS, WINDOW_SECONDS).tril()
        pairs = ((1 - after, after), (1 - after, 1 - after), (after, after))
        sums = torch.cat([(first[:, None] * second).flatten(0, 1) for first, second in pairs], 1)
        self.register_buffer("pair_sums", sums, persistent=False)

    def forward(self, windows: Tensor) -> Outputs:
        """`windows` is (windows, seconds, ENCODING)."""
        embeddings, *song, features = windows.split(ENCODING_PARTS, 2)
        likenesses = [vectors @ vectors.transpose(1, 2) for vectors in song]
        novelty = self._novelty(torch.stack(likenesses, 1))
        read, _ = self.lstm(torch.cat([features, 3 * likenesses[0], 3 * novelty], 2))
        scores = self.attention(read) + _PRESENT_BONUS * features[..., -1:]
        embedding = (torch.softmax(scores.transpose(1, 2), -1) @ embeddings).flatten(1)
        states = self.state(read[:, -1:].flatten(1))
        starts = self.song_start(torch.cat([read, 10 * novelty], 2)).flatten(1)
        return Outputs(self.genre(embedding), states, embedding, starts)

    def _novelty(self, likenesses: Tensor) -> Tensor:
        """For each second, the cosine distance of the vectors before it from the rest."""
        across, before, after = (likenesses.flatten(2) @ self.pair_sums).split(WINDOW_SECONDS, 2)
        return (1 - across / (F.relu(before * after) + 1e-3).sqrt()).transpose(1, 2)

    def slide(self, encodings: Tensor) -> Outputs:
        """The outputs for the window that ends at each second, as (streams, seconds, ...)."""
        padded = F.pad(encodings, (0, 0, WINDOW_SECONDS - 1, 0))
        windows = padded.unfold(1, WINDOW_SECONDS, 1).transpose(2, 3).flatten(0, 1)
        return Outputs(*(x.unflatten(0, encodings.shape[:2]) for x in self(windows)))
