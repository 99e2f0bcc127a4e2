"""The encoder's first half, which turns audio into features and stays frozen in distillation."""

import torch
from torch import Tensor, nn

from offline_train.systems.streaming import mobilenet, musicnn
from offline_train.systems.streaming.frontend import MUSICNN_BANDS, FrontEnd, with_context
from offline_train.systems.streaming.song_profile import RHYTHM, SPECTRUM, SongProfile

FEATURES = musicnn.FEATURES + mobilenet.FEATURES
OUTPUT_PARTS = (FEATURES, SPECTRUM, RHYTHM)


class Backbones(nn.Module):
    """The feature extractor, the two pretrained networks, and the song's profile."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.front_end = FrontEnd()
        self.banks = musicnn.FilterBanks(musicnn.STRIDE)
        self.middle = musicnn.Middle(musicnn.STRIDE)
        self.profile = SongProfile()
        self.mobilenet = mobilenet.MobileNet(batch_norm=not pretrained)
        self.context_shapes = (
            *FrontEnd.context_shapes,
            (MUSICNN_BANDS, musicnn.MEL_CONTEXT),
            (musicnn.FILTERS, self.middle.context),
            SongProfile.context_shape,
            *mobilenet.MobileNet.context_shapes,
        )

    def forward(self, audio: Tensor, context: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Features of shape (streams, sum(OUTPUT_PARTS), seconds), and the next context."""
        mel, images, carried = self.front_end(audio, context[:2])
        mel, past_mel = with_context(context[2], mel)
        peaks, past_peaks = with_context(context[3], self.banks(mel))
        profile, past_onsets = self.profile(mel, context[4])
        means, gates = self.mobilenet(images, context[5:])
        features = torch.cat([self.middle(peaks), means, profile], 1)
        return features, [*carried, past_mel, past_peaks, past_onsets, *gates]
