"""Going back to earlier weights, and saying why the loss diverged."""

import math
from collections.abc import Sequence

import numpy as np

from minigrad import leaves
from minigrad.graph import leaf
from minigrad.optim.optimizer import Optimizer
from minigrad.tensor import Tensor

_LOCATE = "mg.diagnose(model, x, y, loss=loss) names the op that made it."
RUINED_AT_THE_END = f"The last step left a NaN or an infinity in the weights. {_LOCATE}"


class Snapshot:
    """Weights and optimizer state at one moment. Arrays are never written to, so none is copied."""

    def __init__(self, tensors: Sequence[Tensor], optimizer: Optimizer, epoch: int) -> None:
        self.epoch, self._optimizer = epoch, optimizer
        self._values = [(tensor, tensor._value) for tensor in tensors]
        self._state = [
            (parameter, name, tensor._value)
            for parameter, state in optimizer.state.items()
            for name, tensor in state.items()
        ]

    def restore(self) -> None:
        for tensor, value in self._values:
            leaves.assign(tensor, value)
        self._optimizer.state.clear()
        for parameter, name, value in self._state:
            self._optimizer.state.setdefault(parameter, {})[name] = leaf(value)
        self._optimizer.zero_grad()

    def restored_after(self, cause: str) -> FloatingPointError:
        """Restore, and return the error that says why."""
        self.restore()
        return FloatingPointError(
            f"{cause} The model has the weights from before epoch {self.epoch + 1} again."
        )


def divergence(
    earlier: Sequence[float], losses: np.ndarray, x: np.ndarray, optimizer: Optimizer
) -> str:
    """What went wrong, given the `earlier` epochs' losses and those of this one's batches."""
    batch = int(np.isfinite(losses).argmin())
    before = [*earlier, *losses[:batch]]
    event = f"The loss became {losses[batch]} in batch {batch + 1} of epoch {len(earlier) + 1}"
    if not before:
        return f"{event}, before any step: the model or the loss computes it. {_LOCATE}"
    rate = f" (now {optimizer.lr:g})" if "lr" in optimizer.defaults else ""
    fix = f"Lower the learning rate lr{rate}"
    if x.dtype.kind == "f" and (largest := float(np.abs(x).max())) > 30:
        fix += f", or standardise x, which reaches {largest:.3g}"
    if abs(before[-1]) > 100 * abs(before[0]) or math.isinf(losses[batch]):
        return (
            f"{event}, after going from {before[0]:.3g} to {before[-1]:.3g}: it diverged, since "
            f"the steps are too large. {fix}."
        )
    return (
        f"{event}, straight after {before[-1]:.3g}. Either an op such as log, sqrt or a division "
        f"left its domain, or the steps are so large that it diverged. {fix}; {_LOCATE}"
    )
