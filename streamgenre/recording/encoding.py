"""Encodes blocks of samples into an audio file."""

from collections.abc import Mapping
from typing import BinaryIO, NamedTuple, cast

import av
import numpy as np

from streamgenre.audio.decode import Block
from streamgenre.recording.store import SAMPLE_RATE


class AudioFormat(NamedTuple):
    """A container and codec, by FFmpeg's names."""

    media_type: str
    container: str
    codec: str
    bits_per_channel_second: int = 0
    codec_options: Mapping[str, str] = {}
    container_options: Mapping[str, str] = {}


class AudioEncoder:
    """Writes mono or stereo at 48 kHz. All its blocks must have the same rate and channels."""

    def __init__(
        self, target: str | BinaryIO, form: AudioFormat, channels: int, tags: Mapping[str, str]
    ) -> None:
        self._layout = "mono" if channels == 1 else "stereo"
        self._frames = 0
        self._container = av.open(
            target, "w", form.container, container_options=dict(form.container_options)
        )
        self._container.metadata.update(tags)
        stream = self._container.add_stream(
            form.codec, SAMPLE_RATE, dict(form.codec_options), layout=self._layout
        )
        self._stream = cast("av.AudioStream", stream)
        self._stream.codec_context.bit_rate = form.bits_per_channel_second * channels

    def write(self, block: Block) -> None:
        samples = np.ascontiguousarray(block.samples, np.float32)
        frame = av.AudioFrame.from_ndarray(samples, "fltp", self._layout)
        frame.sample_rate, frame.pts = block.sample_rate, self._frames
        self._frames += frame.samples
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode(None))
