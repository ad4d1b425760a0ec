"""The pictures of docs/drawing.md."""

from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad import nn

IMAGES = Path(__file__).parent.parent / "images"


def neuron() -> None:
    w = mg.Tensor(0.5, requires_grad=True)
    b = mg.Tensor(-0.6, requires_grad=True)
    x = mg.Tensor(2.0)
    y = mg.tanh(w * x + b)
    y.backward()
    mg.draw(y).save(IMAGES / "draw_neuron.png")


def network() -> None:
    sizes = (2, 3), (3, 3), (3, 1)
    model = nn.Sequential([nn.Dense(*pair, "sigmoid", init="uniform") for pair in sizes])
    x, y = np.array([1.5, -2.0]), np.array([1.0])
    loss = nn.squared_error(model(x), y)
    loss.backward()
    mg.draw(loss).save(IMAGES / "draw_layers.png")
    mg.draw(loss, fold=["0", "1"]).save(IMAGES / "draw_folded.png")
    mg.draw(model).save(IMAGES / "draw_network.png")


def modules() -> None:
    model = nn.Sequential(
        *(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 16, 3)),
        *(nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dense(400, 10)),
    )
    mg.draw(model).save(IMAGES / "draw_modules.png")


if __name__ == "__main__":
    mg.seed(0)
    neuron()
    network()
    modules()
