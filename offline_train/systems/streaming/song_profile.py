"""What stays alike through a song and differs between songs: its mean spectrum and its rhythm.

The pretrained networks hear the instruments, which change from verse to chorus. The mix and the
tempo seldom do.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.systems.streaming.frontend import MUSICNN_BANDS, MUSICNN_FRAMES, with_context
from offline_train.systems.streaming.musicnn import MEL_CONTEXT

_SHORTEST_LAG, _LONGEST_LAG = 9, 2 * MUSICNN_FRAMES  # in frames
_TREND_FRAMES = 17

SPECTRUM, RHYTHM = MUSICNN_BANDS, _LONGEST_LAG - _SHORTEST_LAG + 1


class SongProfile(nn.Module):
    """Each second's mean log-mel spectrum, and the autocorrelation of its onset strength."""

    context_shape = (1, _LONGEST_LAG)
    lagged_frames: Tensor

    def __init__(self) -> None:
        super().__init__()
        frames = torch.arange(RHYTHM)[:, None] + torch.arange(MUSICNN_FRAMES)
        self.register_buffer("lagged_frames", frames, persistent=False)

    def forward(self, mel: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """(streams, bands, MEL_CONTEXT + frames) to (streams, SPECTRUM + RHYTHM, seconds)."""
        streams = mel.shape[0]
        spectrum = mel[..., MEL_CONTEXT:].reshape(streams, SPECTRUM, -1, MUSICNN_FRAMES).mean(3)

        first = MEL_CONTEXT - _TREND_FRAMES
        rises = F.relu(mel[..., first + 1 :] - mel[..., first:-1]).mean(1, keepdim=True)
        half = _TREND_FRAMES // 2
        onsets = rises[..., half:-half] - F.avg_pool1d(rises, _TREND_FRAMES, 1)
        recent, next_context = with_context(context, onsets)
        seconds = recent.reshape(streams, -1, MUSICNN_FRAMES)
        spans = torch.cat([seconds[:, :-2], seconds[:, 1:-1], seconds[:, 2:]], 2)
        rhythm = (spans[..., self.lagged_frames] @ seconds[:, 2:, :, None]).flatten(2)
        spectrum = spectrum - spectrum.mean(1, keepdim=True)
        return torch.cat([spectrum, rhythm.transpose(1, 2)], 1), next_context
