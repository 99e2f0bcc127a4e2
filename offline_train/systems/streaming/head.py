"""From a window of encodings to a state and a genre."""

import torch
from torch import Tensor, nn

from offline_train.systems.streaming.encoder import CUES, EMBEDDING
from streamgenre.model.runtime import STATES

WINDOW_SECONDS = 12

_HIDDEN = 24
_ABSENT = 30.0


class Head(nn.Module):
    """A BiLSTM reads the window's cues. It tells the state, and which seconds count for the genre.

    The genre is linear in the weighted mean of the embeddings: a thousand labelled clips can
    fit that without overfitting, and new labels need only a new last layer.
    """

    def __init__(self, genres: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(CUES, _HIDDEN, batch_first=True, bidirectional=True)
        self.attend = nn.Linear(2 * _HIDDEN, 1)
        self.state = nn.Linear(2 * _HIDDEN, len(STATES))
        self.dropout = nn.Dropout(0.3)
        self.genre = nn.Linear(EMBEDDING, genres)

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(windows, seconds, ENCODING) to genre logits, state logits and the pooled embedding."""
        embeddings, cues = windows.split([EMBEDDING, CUES], 2)
        read, _ = self.lstm(cues)
        scores = self.attend(read) + _ABSENT * cues[..., -1:]
        weights = torch.softmax(scores.transpose(1, 2), -1)
        embedding = (weights @ embeddings).flatten(1)
        return self.genre(self.dropout(embedding)), self.state(read[:, -1:].flatten(1)), embedding
