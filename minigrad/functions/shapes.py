"""Functions that rearrange elements."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad import ops
from minigrad.functions.arguments import answers_for
from minigrad.tensor import Tensor, as_tensor


def as_shape(shape: Any) -> tuple[int, ...]:
    lengths = shape if isinstance(shape, tuple | list) or np.ndim(shape) else (shape,)
    return tuple(map(operator.index, lengths))


@answers_for(np.reshape)
def reshape(a: Any, shape: int | Sequence[int]) -> Tensor:
    """The same elements, in the same order, in another shape."""
    return ops.reshape(as_tensor(a), shape=as_shape(shape))


@answers_for(np.transpose)
def transpose(a: Any, axes: Sequence[int] | None = None) -> Tensor:
    """The axes in another order; by default, reversed."""
    a = as_tensor(a)
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return ops.transpose(a, axes=order)


@answers_for(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int = 0) -> Tensor:
    """Join arrays along an axis that they have."""
    parts = [as_tensor(array) for array in arrays]
    return ops.concatenate(parts, normalize_axis_index(axis, parts[0].ndim))


@answers_for(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0) -> Tensor:
    """Join arrays along a new axis."""
    parts = [as_tensor(array) for array in arrays]
    axis = normalize_axis_index(axis, parts[0].ndim + 1)
    return ops.concatenate([part[(slice(None),) * axis + (None,)] for part in parts], axis)
