"""The whole streaming network as a system: train it, export it and calibrate it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
import torch
from msgspec import Meta
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import log_softmax

from offline_train.augment.mixtures import Mixer
from offline_train.data.clips import SAMPLE_RATE, Clip
from offline_train.data.track import Track
from offline_train.errors import DataError
from offline_train.evaluation.metrics import targets_of
from offline_train.progress import in_threads
from offline_train.systems.streaming import export
from offline_train.systems.streaming.head import WINDOW_SECONDS
from offline_train.systems.streaming.quantise import quantised
from offline_train.systems.streaming.shards import draw_mixtures
from offline_train.systems.streaming.teachers import check_teachers
from offline_train.systems.streaming.training import Network, distil, learn_from_labels
from offline_train.training.features import run_model
from offline_train.training.linear import Layer, Rows, fit_temperature
from offline_train.training.loop import Optimisation, torch_session
from offline_train.training.system import Job, System, Trained
from streamgenre.model.file import DEFAULT_MODEL, STATES, Metadata, ModelFile
from streamgenre.model.graphs import load_graphs
from streamgenre.model.providers import CPU

_DISTILLATION_STEPS = 9_600
_STEPS_PER_TRACK = 3  # from labels alone
_QUANTISATION_MIXTURES = 64
_STATES_ON_AIR = np.array([0.7, 0.27, 0.03])  # how much each of STATES counts in calibration


@dataclass(frozen=True)
class Streaming(System):
    """The whole network. Without a folder of `teachers` it learns from labels alone."""

    name: str = "streaming"
    steps: Annotated[int, Meta(ge=0)] = 0  # 0 chooses a number that suits
    teachers: str = ""
    learning_rate: Annotated[float, Meta(gt=0)] = 2e-3
    weight_decay: Annotated[float, Meta(ge=0)] = 0.05

    default_augment: ClassVar[str] = "broadcast"

    @property
    def needs_validation(self) -> bool:
        return True

    @property
    def tunable(self) -> Mapping[str, tuple[float, float]]:
        return {"learning_rate": (1e-4, 1e-2), "weight_decay": (1e-3, 0.3)}

    def learns_from(self, track: Track) -> bool:
        return True

    def check(self) -> None:
        if self.teachers:
            check_teachers(Path(self.teachers))

    def fit(self, job: Job) -> Trained:
        clips, genres = job.train_clips, job.genres
        if not any(set(clip.track.genres) & set(genres) for clip in job.valid_clips):
            raise DataError(
                "no labelled track is left for validation: each label needs two artists"
            )
        usual = _DISTILLATION_STEPS if self.teachers else _STEPS_PER_TRACK * len(clips)
        settings = Optimisation(
            steps=self.steps or usual,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            betas=(0.9, 0.98),
            max_gradient_norm=5.0,
            schedule=lambda done: min(done / 0.03, 1.0, (1 - done) / 0.8),
        )
        with torch_session(job.seed, job.threads) as device:
            torch.set_flush_denormal(True)
            network = Network(len(genres), pretrained=bool(self.teachers)).to(device)
            if self.teachers:
                epochs = distil(network, job, settings, Path(self.teachers))
            else:
                epochs = learn_from_labels(network, job, settings)
        metadata = Metadata(
            name=self.name,
            genres=tuple(genres),
            states=STATES if {clip.track.state for clip in clips} == set(STATES) else (),
            sample_rate=SAMPLE_RATE,
            window_seconds=WINDOW_SECONDS,
            training_data={
                "collections": dict(Counter(clip.track.collection or "all" for clip in clips)),
                "teachers": ["musicnn (MSD)", "mn04"] if self.teachers else [],
                "steps": settings.steps,
            },
            notices=DEFAULT_MODEL.with_name("NOTICE").read_text("utf-8") if self.teachers else "",
        )
        model = _exported(network.cpu(), metadata, job)
        parameters = sum(x.numel() for x in network.parameters())
        model = _calibrated(model, network, job.valid_clips)
        return Trained.from_model(model, parameters=parameters, epochs=epochs)


def _exported(network: Network, metadata: Metadata, job: Job) -> ModelFile:
    mixer, rng = Mixer(job.train_clips, job.effects), np.random.default_rng(job.seed)
    audio = draw_mixtures(mixer, _QUANTISATION_MIXTURES, rng)["audio"]
    encoder = export.with_half_precision_weights(export.export_encoder(network.encoder))
    for_cpus = quantised(encoder, network.encoder.backbones, audio)
    return ModelFile(metadata, encoder, export.export_head(network.head), for_cpus)


@torch.no_grad()
def _calibrated(model: ModelFile, network: Network, clips: list[Clip]) -> ModelFile:
    """Fit the genres' temperature and the states' prior odds on clips that were not trained on."""
    graphs, head = load_graphs(model, CPU, 1), network.head
    outputs = in_threads(
        lambda clip: run_model(graphs, clip.audio().reshape(-1, SAMPLE_RATE)), clips, "calibrating"
    )
    tracks = [clip.track for clip in clips]
    rows = Rows.of([x[2] for x in outputs], targets_of(tracks, model.metadata.genres))
    layer = Layer(head.genre.weight.numpy(), head.genre.bias.numpy())
    temperature = fit_temperature(layer(rows.embeddings), rows)
    head.genre.weight.div_(temperature)
    head.genre.bias.div_(temperature)

    states = np.array([STATES.index(track.state) for track in tracks])
    if len(set(states)) == len(STATES):
        weights = rows.weights * (_STATES_ON_AIR / np.bincount(states))[states[rows.tracks]]
        probabilities = np.concatenate([x[1] for x in outputs])
        offsets = fit_state_offsets(probabilities, states[rows.tracks], weights)
        head.state.bias.add_(torch.tensor(offsets))
    return model._replace(
        metadata=replace(model.metadata, temperature=temperature), head=export.export_head(head)
    )


def fit_state_offsets(
    probabilities: np.ndarray, states: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The offsets to the states' logits that give the lowest weighted log loss."""
    logits, rows = np.log(probabilities + 1e-12), np.arange(len(states))

    def loss(offsets: np.ndarray) -> float:
        # The penalty keeps the offsets finite when the states are told apart without fault.
        penalty = 1e-3 * offsets @ offsets
        return float(penalty - weights @ log_softmax(logits + offsets, 1)[rows, states])

    return minimize(loss, np.zeros(len(STATES))).x
