"""The encoder and the head together, as training runs them."""

from torch import Tensor, nn
from torch.nn import functional as F

from offline_train.systems.streaming.encoder import Encoder, pad_start
from offline_train.systems.streaming.head import WINDOW_SECONDS, Head


class Network(nn.Module):
    def __init__(self, genres: int) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.head = Head(genres)

    def encode(self, mel: Tensor, peaks: Tensor | None = None) -> Tensor:
        """Encodings of streams from their start. `peaks` are the frozen banks' cached outputs."""
        mel = pad_start(mel)
        return self.encoder.trunk.from_start(
            mel, self.encoder.banks(mel) if peaks is None else peaks
        )

    def judge(self, encodings: Tensor) -> tuple[Tensor, ...]:
        """The head's outputs for the window that ends at each second, as (batch, seconds, …)."""
        padded = F.pad(encodings, (0, 0, WINDOW_SECONDS - 1, 0))
        windows = padded.unfold(1, WINDOW_SECONDS, 1).transpose(2, 3).flatten(0, 1)
        return tuple(output.unflatten(0, encodings.shape[:2]) for output in self.head(windows))
