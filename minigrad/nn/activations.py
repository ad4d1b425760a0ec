"""Activation functions, by name and as modules."""

from collections.abc import Callable
from typing import Any

from minigrad.functions import relu, sigmoid, softmax, tanh
from minigrad.nn.module import Module
from minigrad.tensor import Tensor

ACTIVATIONS: dict[str, Callable[[Any], Tensor]] = {
    "relu": relu,
    "sigmoid": sigmoid,
    "softmax": softmax,
    "tanh": tanh,
}


def activation_named(name: str) -> Callable[[Any], Tensor]:
    """ "ReLU" and "relu" are the same."""
    key = name.strip().lower().replace("-", "_").replace(" ", "_")
    if key not in ACTIVATIONS:
        raise ValueError(
            f"There is no activation named {name!r}. Choose from {', '.join(ACTIVATIONS)}, pass "
            "a function, or pass None for no activation."
        )
    return ACTIVATIONS[key]


class ReLU(Module):
    """max(x, 0)."""

    def forward(self, x: Any) -> Tensor:
        return relu(x)


class Sigmoid(Module):
    """1 / (1 + exp(-x))."""

    def forward(self, x: Any) -> Tensor:
        return sigmoid(x)


class Tanh(Module):
    """tanh(x)."""

    def forward(self, x: Any) -> Tensor:
        return tanh(x)


class Softmax(Module):
    """exp(x) / sum(exp(x)) along `dim`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: Any) -> Tensor:
        return softmax(x, self.dim)
