"""Checkpoints and ONNX export, at a usual size and at ten times that."""

import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import Case, main
from benchmarks.networks import MEDIUM, Network


def ours(network, action):
    import minigrad as mg

    folder, model = tempfile.TemporaryDirectory(), network.in_minigrad()
    path = Path(folder.name) / "model"
    mg.save(path, model)
    extra = [network.data()[0]] if action == "export_onnx" else []
    return lambda folder=folder: getattr(mg, action)(path, model, *extra)


def pytorch(network, action):
    from safetensors.torch import load_file, save_file

    folder, model = tempfile.TemporaryDirectory(), network.in_pytorch()
    path = Path(folder.name) / "model"

    def save(folder=folder):
        save_file(model.state_dict(), path)
        with path.open("r+b") as file:
            os.fsync(file.fileno())  # as ours does, so that a power cut leaves a whole file

    def load(folder=folder):  # holding the folder keeps it from being deleted
        model.load_state_dict(load_file(path))

    save()
    return save if action == "save" else load


def cases():
    for action in ("save", "load", "export_onnx"):
        for network in (MEDIUM, Network((784, 1280, 10), 64, "relu")):
            contenders = {"minigrad": partial(ours, network, action)}
            if action != "export_onnx":
                contenders["PyTorch with safetensors"] = partial(pytorch, network, action)
            yield Case(f"{action}, {'-'.join(map(str, network.widths))}", contenders)


if __name__ == "__main__":
    main(cases)
