"""Functions that fold axes."""

from typing import Any

import numpy as np

from minigrad import ops
from minigrad.functions.arguments import Axis, answers_for, as_float_tensor, axes_of
from minigrad.graph import Op, apply
from minigrad.tensor import Tensor, as_tensor


def _reduce(op: Op, x: Tensor, axis: Axis, keepdims: bool) -> Tensor:
    return apply(op, (x,), {"axis": axes_of(x, axis), "keepdims": keepdims})


@answers_for(np.sum)
def sum(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The sum over `axis`."""
    return _reduce(ops.sum, as_tensor(a), axis, keepdims)


@answers_for(np.mean)
def mean(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The mean over `axis`."""
    return _reduce(ops.mean, as_float_tensor(a), axis, keepdims)


@answers_for(np.max, np.amax)
def max(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The maximum over `axis`. Tied maxima share the gradient equally."""
    return _reduce(ops.max, as_tensor(a), axis, keepdims)


@answers_for(np.min, np.amin)
def min(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """The minimum over `axis`. Tied minima share the gradient equally."""
    return _reduce(ops.min, as_tensor(a), axis, keepdims)


def _position_of_extreme(op: Op, x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    if axis is not None:
        return op(x, axis=axes_of(x, axis)[0], keepdims=keepdims)
    position = op(x.reshape(-1), axis=0, keepdims=False)
    return position.reshape((1,) * x.ndim) if keepdims else position


@answers_for(np.argmax)
def argmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first maximum."""
    return _position_of_extreme(ops.argmax, as_tensor(a), axis, keepdims)


@answers_for(np.argmin)
def argmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first minimum."""
    return _position_of_extreme(ops.argmin, as_tensor(a), axis, keepdims)


def logsumexp(a: Any, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(a))) over `axis`, without overflow."""
    return _reduce(ops.logsumexp, as_float_tensor(a), axis, keepdims)


def softmax(x: Any, axis: Axis = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along `axis`. A row of nothing but -inf gives zeros."""
    x = as_float_tensor(x)
    return ops.softmax(x, axis=axes_of(x, axis))


def log_softmax(x: Any, axis: Axis = -1) -> Tensor:
    """log(softmax(x)), exact even where the softmax rounds to 0."""
    x = as_float_tensor(x)
    return ops.log_softmax(x, axis=axes_of(x, axis))
