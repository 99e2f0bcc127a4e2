"""Records what an encoder was trained on, and warns when a test uses the same tracks."""

import numpy as np
from msgspec.structs import replace

from offline_train.data.clips import Clip
from offline_train.data.duplicates import found_in, pack_hashes
from offline_train.data.excerpts import Sampling, read_excerpts
from offline_train.progress import in_threads
from offline_train.training.features import run_model
from offline_train.training.linear import with_anchors
from offline_train.training.system import System
from streamgenre.model.file import ModelFile
from streamgenre.model.graphs import load_graphs
from streamgenre.model.providers import CPU

_ANCHORS = 256


def pretraining_caution(system: System, clips: list[Clip]) -> str:
    """A sentence if the system's frozen encoder was, or may have been, trained on the clips."""
    if system.pretrained_on is None:
        return ""
    if not system.pretrained_on:
        return "The encoder's model does not list its training tracks, so some may be among these."
    unique = list(dict.fromkeys(clips))
    if count := found_in(system.pretrained_on, [clip.signature for clip in unique]).sum():
        return (
            f"The encoder was trained on {count} of the {len(unique)} tracks that were tested, "
            "so the accuracy is higher than new music would give."
        )
    return ""


def with_encoder_record(model: ModelFile, clips: list[Clip]) -> ModelFile:
    """Record in a model what later training on its encoder needs to know of the encoder's data.

    That is a hash of each clip, to tell whether a test is fair, and a sample of the music's
    embeddings, on which learning from corrections keeps the predictions as they were.
    """
    graphs, metadata = load_graphs(model, CPU, 1), model.metadata
    music = sorted((x for x in clips if x.track.state == "music"), key=lambda x: x.digest)

    def embedding(clip: Clip) -> np.ndarray:
        middle = Sampling(1, metadata.window_seconds)
        return run_model(graphs, read_excerpts(clip.path, metadata.sample_rate, middle)[0])[2][0]

    anchors = np.array(in_threads(embedding, music[:_ANCHORS], "sampling"))
    hashes = {"encoder_clips": pack_hashes([clip.signature for clip in clips])}
    metadata = replace(metadata, training_data=metadata.training_data | hashes)
    return model._replace(metadata=metadata, head=with_anchors(model.head, anchors))
