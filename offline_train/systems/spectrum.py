"""A mel spectrogram in matrix products, which ONNX runs quickly on a CPU and wholly on a GPU."""

import math
import warnings

import librosa
import torch
from torch import Tensor, nn


class MelPower(nn.Module):
    """An exact DFT as one Cooley-Tukey step: two small matrix products in place of a large one."""

    window: Tensor
    row_transform: Tensor
    column_transform: Tensor
    filters: Tensor

    def __init__(
        self,
        sample_rate: int,
        frame: int,
        hop: int,
        bands: int | Tensor,
        window: Tensor | None = None,
    ) -> None:
        """`hop` must divide `frame`. `bands` is a count of Slaney's filters, or (bins, bands)."""
        super().__init__()
        self.hop, self.hops_per_frame = hop, frame // hop
        self.columns = next(n for n in range(math.isqrt(frame), 0, -1) if frame % n == 0)
        self.rows = frame // self.columns
        self.unique_rows = self.rows // 2 + 1  # real input makes the others mirror images

        rows, columns = torch.arange(self.rows).double(), torch.arange(self.columns).double()
        angle = -2 * math.pi * rows[: self.unique_rows, None] * rows / self.rows
        row_transform = torch.stack([angle.cos(), angle.sin()], 1).flatten(0, 1)

        bins = rows[: self.unique_rows, None] + self.rows * columns
        angle = -2 * math.pi * bins[..., None] * columns / frame
        cos, sin = angle.cos(), angle.sin()
        column_transform = torch.cat([torch.cat([cos, -sin], 2), torch.cat([sin, cos], 2)], 1)

        mirrored = torch.minimum(bins, frame - bins).long().flatten()
        if isinstance(bands, int):
            with warnings.catch_warnings(action="ignore"):  # of bands that are narrower than a bin
                bands = torch.tensor(
                    librosa.filters.mel(sr=sample_rate, n_fft=frame, n_mels=bands).T
                )
        filters = bands[mirrored] / torch.bincount(mirrored)[mirrored, None]  # some come out twice
        window = torch.hann_window(frame) if window is None else window

        self.register_buffer("window", window[:, None], persistent=False)
        self.register_buffer("row_transform", row_transform.float(), persistent=False)
        self.register_buffer("column_transform", column_transform.float(), persistent=False)
        self.register_buffer("filters", filters.T.contiguous(), persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        """(batch, a whole number of hops) to (batch, bands, every frame that fits)."""
        batch, count = samples.shape[0], self.hops_per_frame
        hops = samples.reshape(batch, -1, self.hop).transpose(1, 2)
        frames = torch.cat([hops[..., n : n + 1 - count or None] for n in range(count)], 1)
        rows = self.row_transform @ (frames * self.window).reshape(batch, self.rows, -1)
        rows = rows.reshape(batch, self.unique_rows, 2 * self.columns, -1)
        spectrum = self.column_transform @ rows
        real, imaginary = (spectrum * spectrum).split(self.columns, 2)
        return self.filters @ (real + imaginary).reshape(batch, self.unique_rows * self.columns, -1)
