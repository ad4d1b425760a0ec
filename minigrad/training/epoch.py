"""The inner loop: one training step, compiled if that pays, and one pass over the batches."""

from __future__ import annotations

import sys
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.compiler import JitError, jit
from minigrad.compiler.batches import run_batches
from minigrad.compiler.problems import user_line
from minigrad.nn.module import Module
from minigrad.optim.optimizer import Optimizer
from minigrad.tensor import Tensor
from minigrad.training.pairing import call_checked

Loss = Callable[[Any, Tensor], Tensor]

# Compiling takes about as long as this many small plain steps. They are counted, not timed, so
# that a run with the same seed rounds in the same way.
STEPS_WORTH_COMPILING = 400
_PRODUCTS_PER_SMALL_STEP = 2_000_000  # rows times parameters


class TrainingStep:
    """It rides on its optimizer, so that the next `fit` finds the code compiled."""

    def __init__(self, model: Module, loss: Loss, optimizer: Optimizer) -> None:
        def step(x: Tensor, y: Tensor) -> Tensor:
            value = call_checked("the loss", loss, model(x), y)
            if not isinstance(value, Tensor):
                raise TypeError(
                    f"fit: the loss must return a Tensor, not a {type(value).__name__}. Compute it "
                    "from the prediction with minigrad's functions, without .item() or .numpy()."
                )
            value.backward()
            optimizer.step()
            return value

        self.jitted = jit(step, on_problem=_say_so)
        self._made_for = model, loss
        self._parameters = sum(parameter.size for parameter in optimizer.parameters())
        self._work: Counter[int] = Counter()  # past and planned, in small steps, by rows per batch
        # Two jitted calls compile nothing yet, but tell a short run what in the user's own code
        # would slow a long one.
        parts = [loss, optimizer, *(module for _, module in model.named_modules())]
        is_ours = all(getattr(part, "__module__", "").startswith("minigrad.") for part in parts)
        self._trial_calls = 0 if is_ours else 2

    @classmethod
    def of(cls, model: Module, loss: Loss, optimizer: Optimizer) -> TrainingStep:
        kept = vars(optimizer).get("_training_step")
        if kept is None or kept._made_for[0] is not model or kept._made_for[1] is not loss:
            kept = vars(optimizer)["_training_step"] = cls(model, loss, optimizer)
        return kept

    def __reduce__(self) -> Any:
        return type(None), ()  # a copy of the optimizer starts without

    def plan(self, batch_rows: list[int], epochs: int) -> None:
        """Announce so many epochs of batches of these sizes."""
        for rows, batches in Counter(batch_rows).items():
            self._work[rows] += (
                batches * epochs * (1 + rows * self._parameters // _PRODUCTS_PER_SMALL_STEP)
            )

    def run_epoch(
        self,
        data: tuple[np.ndarray, np.ndarray],
        order: np.ndarray,
        batch_size: int,
        report: Callable[[np.ndarray], None],
    ) -> np.ndarray:
        """Take one step per batch of the rows in `order`, and return each batch's loss.

        `report` hears the losses so far between steps, and may raise to stop there.
        """
        return run_batches(self._function_for, data, order, batch_size, report)

    def _function_for(self, rows: int) -> Callable[..., Tensor]:
        self._trial_calls -= 1
        pays = self._work[rows] >= STEPS_WORTH_COMPILING
        return self.jitted if pays or self._trial_calls >= 0 else self.jitted.__wrapped__


def _say_so(problem: JitError) -> None:
    message = f"fit trains this model without compiling it, so more slowly. {problem}"
    warnings.warn_explicit(message, UserWarning, *user_line(sys._getframe()))
