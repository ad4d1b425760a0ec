"""How the public functions take NumPy's names and arguments."""

from collections.abc import Callable
from typing import Any, TypeVar

from numpy.lib.array_utils import normalize_axis_tuple

from minigrad.handover import NUMPY_FUNCTIONS
from minigrad.tensor import Tensor, as_tensor

Function = TypeVar("Function", bound=Callable[..., Any])
Axis = int | tuple[int, ...] | None


def answers_for(*numpy_functions: Any) -> Callable[[Function], Function]:
    """Make `np.f(tensor)` call the decorated function."""

    def register(function: Function) -> Function:
        NUMPY_FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def axes_of(x: Tensor, axis: Axis) -> tuple[int, ...]:
    """NumPy's `axis` argument as the ops take it: a sorted tuple of non-negative axes."""
    if axis is None:
        return tuple(range(x.ndim))
    if type(axis) is int and -x.ndim <= axis < x.ndim:
        return (axis % x.ndim,)
    return tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def as_float_tensor(x: Any) -> Tensor:
    """`x` as a Tensor of floats. Integers and booleans become float64."""
    x = as_tensor(x)
    return x if x.dtype.kind == "f" else x.astype(float)
