"""Updates many small parameters as one array.

On a few hundred numbers, a NumPy call costs far more than its arithmetic. An update that treats
each element alone gives the same numbers when the parameters are laid end to end.
"""

from collections.abc import Callable
from itertools import accumulate
from operator import attrgetter, is_
from typing import Any, TypeVar

import numpy as np

from minigrad.tensor import Tensor

Update = TypeVar("Update", bound=Callable[..., Any])

LARGEST = 4096  # elements; beyond this, copying a parameter costs more than the calls that it saves
_array_of = attrgetter("_value")


def elementwise(update: Update) -> Update:
    """Mark an optimizer's `update` in which no element depends on another, or on the shape."""
    update.is_elementwise = True  # type: ignore[attr-defined]
    return update


class Pack:
    """Parameters and their state as flat arrays, of which their tensors hold the pieces."""

    def __init__(self) -> None:
        self.pieces: list[Any] = []
        self.flat: list[Any] = []  # the weights, then each kind of state
        self.cuts: list[slice] = []
        self.shapes: list[tuple[int, ...]] = []

    def updated(
        self, update: Any, grads: dict[Tensor, Any], states: dict[Tensor, Any], settings: Any
    ) -> dict[Tensor, Any]:
        """New values for the parameters and their state; none, if they cannot go together."""
        tensors = list(grads)
        names = list(states.get(tensors[0], ()))
        try:
            tensors += [states[parameter][name] for name in names for parameter in grads]
        except KeyError:
            return {}
        arrays = list(map(_array_of, tensors))
        # Anyone may have assigned to a tensor since the last step.
        is_current = len(arrays) == len(self.pieces) and all(map(is_, arrays, self.pieces))
        if not is_current and not self._refill(arrays, len(grads)):
            return {}

        old, state = self.flat[0], dict(zip(names, self.flat[1:]))  # noqa: B905
        weight = update(old, np.concatenate(list(grads.values()), None), state, **settings)
        if len(state) != len(names) or weight.dtype != old.dtype:  # such as on the first step
            return {}
        self.flat, self.pieces = [weight, *state.values()], []
        for flat in self.flat:
            if type(flat) is int:
                self.pieces += [flat] * len(grads)
            else:
                runs = map(flat.__getitem__, self.cuts)
                self.pieces += map(np.ndarray.reshape, runs, self.shapes)
        return dict(zip(tensors, self.pieces))  # noqa: B905

    def _refill(self, arrays: list[Any], count: int) -> bool:
        flat: list[Any] = []
        for start in range(0, len(arrays), count):
            alike = arrays[start : start + count]
            if np.ndim(alike[0]) and len({array.dtype for array in alike}) == 1:
                flat.append(np.concatenate(alike, None))
            elif not np.ndim(alike[0]) and len(set(map(float, alike))) == 1:
                flat.append(int(alike[0]))  # one number for all: a step count
            else:
                return False
        ends = list(accumulate(weight.size for weight in arrays[:count]))
        self.cuts = list(map(slice, [0, *ends], ends))
        self.shapes = [weight.shape for weight in arrays[:count]]
        self.flat, self.pieces = flat, arrays
        return True
