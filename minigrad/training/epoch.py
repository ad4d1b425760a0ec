"""The inner loop: one training step, and one pass over the batches."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.graph import leaf
from minigrad.nn.module import Module
from minigrad.optim.optimizer import Optimizer
from minigrad.tensor import Tensor

Loss = Callable[[Any, Tensor], Tensor]
Step = Callable[[Tensor, Tensor], Tensor]
# Hears the losses of the epoch so far. It is called between steps, and may raise to stop there.
Report = Callable[[np.ndarray], None]


def training_step(model: Module, loss: Loss, optimizer: Optimizer) -> Step:
    def step(x: Tensor, y: Tensor) -> Tensor:
        value = loss(model(x), y)
        if not isinstance(value, Tensor):
            raise TypeError(
                f"fit: the loss must return a Tensor, not a {type(value).__name__}. Compute it "
                "from the prediction with minigrad's functions, without .item() or .numpy()."
            )
        value.backward()
        optimizer.step()
        return value

    return step


def run_epoch(
    step: Step, x: np.ndarray, y: np.ndarray, order: np.ndarray, batch_size: int, report: Report
) -> np.ndarray:
    """Take one step per batch of the rows in `order`, and return each batch's loss."""
    losses = np.empty(-(-len(order) // batch_size))
    for batch in range(len(losses)):
        rows = order[batch * batch_size : (batch + 1) * batch_size]
        losses[batch] = step(leaf(x.take(rows, axis=0)), leaf(y.take(rows, axis=0))).item()
        report(losses[: batch + 1])
    return losses
