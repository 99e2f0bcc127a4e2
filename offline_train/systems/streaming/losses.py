"""What training minimises: errors in the state, in song changes, and in the genre."""

import torch
from torch import Tensor
from torch.nn import functional as F

from offline_train.augment.mixtures import NO_CLIP
from offline_train.systems.streaming.head import WINDOW_SECONDS, Outputs
from offline_train.systems.streaming.shards import Batch
from offline_train.systems.streaming.targets import Targets
from streamgenre.analysis.window import FIRST_ESTIMATE_SECONDS
from streamgenre.model.file import STATES

_STATE_WEIGHT, _START_WEIGHT, _EMBEDDING_WEIGHT, _GENRE_WEIGHT = 2.0, 4.0, 8.0, 1.0


def structure_loss(outputs: Outputs, batch: Batch) -> Tensor:
    """The errors in each second's state, and in where a window's last song starts."""
    state = batch["state"]
    states = F.cross_entropy(outputs.states.transpose(1, 2), state, reduction="none")
    has_past = _windows(torch.ones_like(state).cumsum(1) > 1)
    starts = _windows(batch["age"] == 0) & has_past
    songs = F.binary_cross_entropy_with_logits(
        outputs.song_starts, starts.float(), reduction="none"
    )
    # A start that is placed a little early or late does no harm, so only false alarms count.
    counted = (starts | ~starts.any(2, keepdim=True)) & has_past & is_music(batch)[..., None]
    # A stream's first seconds, and a short file, have little to go on, so they need more teaching.
    first = states[:, :FIRST_ESTIMATE_SECONDS].mean()
    return _STATE_WEIGHT * states.mean() + first + _START_WEIGHT * _mean(songs, counted)


def label_loss(outputs: Outputs, batch: Batch, right: Tensor) -> Tensor:
    """The negative log-likelihood of any right genre. `right` has a row for each clip."""
    wanted, logits = right[batch["clip"]], outputs.genres
    losses = logits.logsumexp(2) - logits.masked_fill(~wanted, -1e4).logsumexp(2)
    return _mean(losses, is_music(batch) & wanted.any(2))


def distillation_loss(outputs: Outputs, batch: Batch, targets: Targets) -> Tensor:
    """The distance from what the teachers said of the clean clips.

    The labels reach the network only through the teachers' layer, or it would memorise them.
    Full windows count most: fitting single seconds, which are noisy, shrinks the embedding.
    """
    clip, music = batch["clip"], is_music(batch)
    own = (_same_song(batch) & _windows(music)).float()
    seconds = own.sum(2)
    totals = (_windows(targets.of(batch)) @ own[..., None])[..., 0]
    embeddings = (outputs.embedding - totals / seconds.clamp(min=1)[..., None]).square().mean(2)
    opinions = targets.clip_logits[clip].softmax(2)
    genres = F.kl_div(outputs.genres.log_softmax(2), opinions, reduction="none").sum(2)
    return _mean(_EMBEDDING_WEIGHT * embeddings + _GENRE_WEIGHT * genres, music * seconds)


def is_music(batch: Batch) -> Tensor:
    return (batch["clip"] != NO_CLIP) & (batch["state"] == STATES.index("music"))


def _windows(values: Tensor) -> Tensor:
    """Adds a last axis with the window that ends at each second."""
    before = values.new_zeros(len(values), WINDOW_SECONDS - 1, *values.shape[2:])
    return torch.cat([before, values], 1).unfold(1, WINDOW_SECONDS, 1)


def _same_song(batch: Batch) -> Tensor:
    age = batch["age"]
    return age[..., None] >= torch.arange(WINDOW_SECONDS - 1, -1, -1, device=age.device)


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
