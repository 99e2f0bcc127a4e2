"""The head, which reads a window of encodings and gives the state, the genre and song changes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.systems.streaming.encoder import EMBEDDING, IDENTITY, STATE_FEATURES
from streamgenre.model.file import STATES

WINDOW_SECONDS = 12

_HIDDEN = 24
_PRESENT_BONUS = 30.0


class Outputs(NamedTuple):
    """Logits, but for `embedding`. `same_song` compares each second with the window's last."""

    genres: Tensor
    states: Tensor
    embedding: Tensor
    same_song: Tensor


class Head(nn.Module):
    """A BiLSTM reads each second's state features and its likeness to the window's other seconds.

    It gives the state, and weights for the mean of the embeddings. The genre is linear in that
    mean: a few thousand clips can fit that, and custom labels need only a new last layer.
    """

    def __init__(self, genres: int) -> None:
        super().__init__()
        inputs = STATE_FEATURES + WINDOW_SECONDS
        self.lstm = nn.LSTM(inputs, _HIDDEN, batch_first=True, bidirectional=True)
        self.attention = nn.Linear(2 * _HIDDEN, 1)
        self.same_song = nn.Linear(2 * _HIDDEN, 1)
        self.state = nn.Linear(2 * _HIDDEN, len(STATES))
        self.genre = nn.Linear(EMBEDDING, genres)

    def forward(self, windows: Tensor) -> Outputs:
        """`windows` is (windows, seconds, ENCODING)."""
        embeddings, identities, features = windows.split([EMBEDDING, IDENTITY, STATE_FEATURES], 2)
        likeness = identities @ identities.transpose(1, 2)
        read, _ = self.lstm(torch.cat([features, 3 * likeness], 2))
        scores = self.attention(read) + _PRESENT_BONUS * features[..., -1:]
        embedding = (torch.softmax(scores.transpose(1, 2), -1) @ embeddings).flatten(1)
        states = self.state(read[:, -1:].flatten(1))
        return Outputs(self.genre(embedding), states, embedding, self.same_song(read).flatten(1))

    def slide(self, encodings: Tensor) -> Outputs:
        """The outputs for the window that ends at each second, as (streams, seconds, ...)."""
        padded = F.pad(encodings, (0, 0, WINDOW_SECONDS - 1, 0))
        windows = padded.unfold(1, WINDOW_SECONDS, 1).transpose(2, 3).flatten(0, 1)
        return Outputs(*(x.unflatten(0, encodings.shape[:2]) for x in self(windows)))
