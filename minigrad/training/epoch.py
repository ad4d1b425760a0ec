"""The inner loop: one training step, compiled, and one pass over the batches."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.compiler import JitError, jit
from minigrad.compiler.batches import run_batches
from minigrad.nn.module import Module
from minigrad.optim.optimizer import Optimizer
from minigrad.tensor import Tensor

Loss = Callable[[Any, Tensor], Tensor]
# Hears the losses of the epoch so far. It is called between steps, and may raise to stop there.
Report = Callable[[np.ndarray], None]


class _KeptStep:
    """Rides on an optimizer, so that the next `fit` finds the code compiled. Copies start empty."""

    model: Module | None = None
    loss: Loss | None = None
    step: jit

    def __reduce__(self) -> Any:
        return _KeptStep, ()


def training_step(model: Module, loss: Loss, optimizer: Optimizer) -> jit:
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

    kept = vars(optimizer).setdefault("_kept_step", _KeptStep())
    if kept.model is not model or kept.loss is not loss:
        kept.model, kept.loss, kept.step = model, loss, jit(step, on_problem=_say_so)
    return kept.step


def _say_so(problem: JitError) -> None:
    warnings.warn(
        f"fit trains this model without compiling it, so more slowly. {problem}", stacklevel=1
    )


def run_epoch(
    step: jit, x: np.ndarray, y: np.ndarray, order: np.ndarray, batch_size: int, report: Report
) -> np.ndarray:
    """Take one step per batch of the rows in `order`, and return each batch's loss."""
    return run_batches(step, (x, y), order, batch_size, report)
