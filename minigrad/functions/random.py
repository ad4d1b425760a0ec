"""Random Tensors, with the arguments and the numbers of `numpy.random.Generator`.

Use these, not `np.random`, inside a model: `jit` and `vmap` can follow them.
"""

from typing import Any

import numpy as np

from minigrad.functions.arguments import as_shape
from minigrad.graph import apply
from minigrad.ops import random as draws
from minigrad.tensor import Tensor, as_tensor


def _shape(size: Any, *settings: Any) -> tuple[int, ...]:
    shapes = [x.shape if isinstance(x, Tensor) else np.shape(x) for x in settings]
    if size is None:
        return np.broadcast_shapes(*shapes)
    if np.broadcast_shapes(as_shape(size), *shapes) != as_shape(size):
        raise ValueError(f"size={size} cannot hold settings of shapes {shapes}: enlarge it.")
    return as_shape(size)


def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
    """Normal numbers. Gradients flow to `loc` and `scale`."""
    if not isinstance(scale, Tensor) and np.any(np.less(scale, 0)):
        raise ValueError(f"normal: scale is a standard deviation, so it cannot be {scale}.")
    return apply(draws.normal, (), {"shape": _shape(size, loc, scale)}) * scale + loc


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Tensor:
    """Numbers spread evenly over [low, high). Gradients flow to both."""
    unit = apply(draws.uniform, (), {"shape": _shape(size, low, high), "dtype": np.dtype(float)})
    return unit * (as_tensor(high) - low) + low


def integers(
    low: int, high: int | None = None, size: Any = None, dtype: Any = int, endpoint: bool = False
) -> Tensor:
    """Integers from [low, high), or from [0, low) without `high`."""
    bounds = {"low": low, "high": high, "dtype": np.dtype(dtype), "endpoint": endpoint}
    return apply(draws.integers, (), {"shape": _shape(size, low, high), **bounds})


def permutation(x: Any, axis: int = 0) -> Tensor:
    """`x` shuffled along `axis`; for an integer, 0 to x - 1 shuffled."""
    if isinstance(x, int | np.integer):
        return apply(draws.permutation, (), {"shape": (int(x),)})
    x = as_tensor(x)
    order = permutation(x.shape[axis])
    return x[(slice(None),) * (axis % x.ndim) + (order,)]
