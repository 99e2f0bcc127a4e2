"""Compare PyTorch on a GPU with the CPU: the feature extractor, the encoder, and training.

Usage: python -m benchmarks.gpu DATA TEACHERS

DATA is a small labelled collection. The trained models are compared on that same audio, so the
accuracies show only that both devices learn it.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from offline_train.data.clips import SAMPLE_RATE
from offline_train.data.excerpts import read_seconds
from offline_train.data.layouts import find_tracks
from offline_train.systems.streaming.encoder import Encoder
from offline_train.systems.streaming.frontend import zero_context
from offline_train.systems.streaming.musicnn_weights import load_musicnn
from streamgenre import Model, classify_file

SECONDS = 16
TRAINER = "import sys; from offline_train.cli.main import main; sys.exit(main())"


@torch.no_grad()
def compare_outputs(tracks, teachers):
    rows = [read_seconds(x.file, SAMPLE_RATE, SECONDS).ravel() for x in tracks]
    audio = torch.from_numpy(np.array([np.resize(x, SECONDS * SAMPLE_RATE) for x in rows]))
    encoder = Encoder(pretrained=True).eval()
    backbones = encoder.backbones
    load_musicnn(teachers, backbones.banks, backbones.middle)
    backbones.mobilenet.load_mn04(teachers)
    parts = {
        "musicnn's spectrogram": (backbones.front_end, 0),
        "mn04's spectrogram": (backbones.front_end, 1),
        "both backbones": (backbones, 0),
    }
    for name, (module, index) in parts.items():
        outputs, speeds = [], []
        for device in ("cpu", "cuda"):
            inputs = audio.to(device)
            module.to(device)
            for _ in range(2):  # the first pass warms up
                started = time.perf_counter()
                output = module(inputs, zero_context(module, inputs))[index].cpu()
            speeds.append(len(audio) * SECONDS / (time.perf_counter() - started))
            outputs.append(output)
        error = (outputs[1] - outputs[0]).norm() / outputs[0].norm()
        print(
            f"{name}: relative difference {error:.1e}; "
            "times real time: CPU {:,.0f}, GPU {:,.0f}".format(*speeds)
        )


def compare_training(tracks, teachers, folder):
    table = folder / "tracks.csv"
    rows = (f"{x.file.resolve()},{'|'.join(x.labels)},{x.artist}\n" for x in tracks)
    table.write_text("".join(["file,labels,artist\n", *rows]))
    runs = {
        "distillation": ["--teachers", teachers, "--set", "steps=300"],
        "from labels": ["--base", "scratch", "--set", "steps=200"],
        "the papers' CNN": ["--system", "cnn", "--set", "epochs=30"],
    }
    music = [x for x in tracks if x.genres]
    for name, options in runs.items():
        answers = []
        for device, hidden in (("CPU", {"CUDA_VISIBLE_DEVICES": ""}), ("GPU", {})):
            file, started = folder / f"{device}.sgmodel", time.perf_counter()
            command = [sys.executable, "-c", TRAINER, "train", table, "--out", file, *options]
            done = subprocess.run(command, env=os.environ | hidden, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            seconds, model = time.perf_counter() - started, Model(file)
            found = [classify_file(x.file, model=model).probabilities for x in music]
            answers.append([max(x, key=x.get) for x in found])
            accuracy = np.mean([x in t.genres for x, t in zip(answers[-1], music, strict=True)])
            last = [x for x in done.stderr.splitlines() if x.startswith("step ")][-1]
            print(f"{name} on the {device}: {seconds:.0f} s; {last}; accuracy {accuracy:.0%}")
        print(f"{name}: the same answer for {np.equal(*answers).mean():.0%} of the clips")


def main(data, teachers):
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores, PyTorch {torch.__version__}")
    tracks = find_tracks(data)
    compare_outputs(tracks, teachers)
    with tempfile.TemporaryDirectory() as folder:
        compare_training(tracks, teachers, Path(folder))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
