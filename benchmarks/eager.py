"""A plain training step, and graphs of scalars, beside other eager libraries.

The step is forward, squared error, backward and a momentum update, in float32.
"""

import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from benchmarks.harness import Case, Work, main
from benchmarks.networks import LEARNING_RATE, MEDIUM, MOMENTUM, OTHERS, SMALL, WIDE, Network


def minigrad_step(network: Network, adam: bool = False) -> Work:
    import minigrad as mg

    model, (x, y) = network.in_minigrad(), network.data()
    x, y = mg.Tensor(x), mg.Tensor(network.labels() if adam else y)
    loss = mg.nn.cross_entropy if adam else mg.nn.squared_error
    if adam:
        optimizer = mg.optim.Adam(model.parameters(), LEARNING_RATE)
    else:
        optimizer = mg.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM)

    def step() -> None:
        loss(model(x), y).backward()
        optimizer.step()

    return step


def pytorch_step(network: Network, adam: bool = False, fused: bool = False) -> Work:
    import torch

    model, (x, y) = network.in_pytorch(), network.data()
    x, y = torch.tensor(x), torch.tensor(network.labels() if adam else y)
    loss = torch.nn.CrossEntropyLoss() if adam else torch.nn.MSELoss(reduction="sum")
    if adam:
        optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=fused)
    else:
        optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM, fused=fused)

    def step() -> None:
        optimizer.zero_grad()
        loss(model(x), y).backward()
        optimizer.step()

    return step


def squared_error(weights: list[Any], x: Any, y: Any, activation: Callable[..., Any]) -> Any:
    """The network's loss, for libraries without layers."""
    for k in range(0, len(weights), 2):
        x = (activation(x) if k else x) @ weights[k] + weights[k + 1]
    return ((x - y) ** 2).sum()


def flat_weights(network: Network) -> list[np.ndarray]:
    return [array for weight, bias in network.layers() for array in (weight.T.copy(), bias)]


def descend(weights: list[Any], gradients: list[Any], velocities: list[Any]) -> None:
    for weight, gradient, velocity in zip(weights, gradients, velocities, strict=True):
        velocity *= MOMENTUM
        velocity += gradient
        weight -= LEARNING_RATE * velocity


def autograd_step(network: Network) -> Work:
    import autograd
    import autograd.numpy as anp
    from autograd.scipy.special import expit

    activations = {"sigmoid": expit, "tanh": anp.tanh, "relu": lambda q: anp.maximum(q, 0)}
    weights, (x, y) = flat_weights(network), network.data()
    velocities = [np.zeros_like(weight) for weight in weights]
    gradients = autograd.grad(squared_error)
    activation = activations[network.activation]
    return lambda: descend(weights, gradients(weights, x, y, activation), velocities)


def mygrad_step(network: Network) -> Work:
    import mygrad
    from mygrad.nnet import relu, sigmoid

    mygrad.turn_memory_guarding_off()
    activation = {"sigmoid": sigmoid, "tanh": mygrad.tanh, "relu": relu}[network.activation]
    weights, (x, y) = [mygrad.tensor(array) for array in flat_weights(network)], network.data()
    velocities = [np.zeros_like(weight.data) for weight in weights]

    def step() -> None:
        squared_error(weights, x, y, activation).backward()
        descend([w.data for w in weights], [w.grad for w in weights], velocities)

    return step


def scalar_maker(library: str) -> Callable[[float], Any]:
    if library == "micrograd":
        from micrograd.engine import Value

        return Value
    import minigrad as mg

    return partial(mg.Tensor, requires_grad=True)


CHAIN_LINKS, NEURONS, INPUTS = 200, 16, 16


def scalar_chain(library: str) -> Work:
    x, w, b = map(scalar_maker(library), (0.5, 0.99, 0.01))

    def forward_and_backward() -> None:
        h = x
        for _ in range(CHAIN_LINKS):
            h = h * w + b
        h.backward()

    return forward_and_backward


def scalar_neurons(library: str) -> Work:
    """A layer of ReLU neurons, written one number at a time, with constants as inputs."""
    scalar, rng = scalar_maker(library), random.Random(0)
    rows = [[scalar(rng.gauss(0, 1)) for _ in range(INPUTS + 1)] for _ in range(NEURONS)]
    inputs = [rng.gauss(0, 1) for _ in range(INPUTS)]

    def forward_and_backward() -> None:
        sums = [sum((w * x for w, x in zip(row, inputs, strict=False)), row[-1]) for row in rows]
        sum(q.relu() ** 2 for q in sums).backward()

    return forward_and_backward


def import_seconds(module: str) -> Work:
    script = (
        "import time, numpy; start = time.perf_counter(); "
        f"import {module}; print(time.perf_counter() - start)"
    )
    command = [sys.executable, "-c", script]
    return lambda: median(float(subprocess.check_output(command)) for _ in range(5))


def cases() -> Iterator[Case]:
    targets = {**dict.fromkeys(SMALL, 2.0), MEDIUM: 1.0, WIDE: 0.9, **dict.fromkeys(OTHERS)}
    for network, target in targets.items():
        steps = {
            "minigrad": minigrad_step,
            "PyTorch": pytorch_step,
            "PyTorch, fused": partial(pytorch_step, fused=True),
            "autograd": autograd_step,
            "MyGrad": mygrad_step,
        }
        contenders = {name: partial(step, network) for name, step in steps.items()}
        yield Case(f"step, {network}", contenders, target, against=("PyTorch",))
    for network in (SMALL[2], OTHERS[0], MEDIUM):
        contenders = {
            "minigrad": partial(minigrad_step, network, adam=True),
            "PyTorch": partial(pytorch_step, network, adam=True),
            "PyTorch, fused": partial(pytorch_step, network, adam=True, fused=True),
        }
        yield Case(f"Adam and cross-entropy, {network}", contenders)
    for name, graph, ops in [
        ("chain", scalar_chain, 2 * CHAIN_LINKS),
        ("neurons", scalar_neurons, NEURONS * (2 * INPUTS + 3)),
    ]:
        contenders = {library: partial(graph, library) for library in ("minigrad", "micrograd")}
        yield Case(f"scalar op, {name}", contenders, target=1 / 1.5, per=ops)
    contenders = {name: partial(import_seconds, name) for name in ("minigrad", "autograd")}
    yield Case("import, after NumPy", contenders, self_measured=True)


if __name__ == "__main__":
    main(cases)
