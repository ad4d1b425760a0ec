"""Functions that work element by element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad import ops
from minigrad.functions.arguments import answers_for
from minigrad.graph import Op, apply
from minigrad.tensor import Tensor, as_tensor


def _unary(op: Op, ufunc: np.ufunc) -> Callable[[Any], Tensor]:
    return answers_for(ufunc)(lambda x: apply(op, (as_tensor(x),)))


def _binary(op: Op, ufunc: np.ufunc) -> Callable[[Any, Any], Tensor]:
    def function(a: Any, b: Any) -> Tensor:
        # A Python number stays one beside a Tensor, so that it does not widen float32.
        both_numbers = isinstance(a, int | float) and isinstance(b, int | float)
        return apply(op, (Tensor(a) if both_numbers else a, b))

    return answers_for(ufunc)(function)


add = _binary(ops.add, np.add)
subtract = _binary(ops.subtract, np.subtract)
multiply = _binary(ops.multiply, np.multiply)
divide = _binary(ops.divide, np.divide)
power = _binary(ops.power, np.power)
mod = _binary(ops.mod, np.mod)
floor_divide = _binary(ops.floor_divide, np.floor_divide)
maximum = _binary(ops.maximum, np.maximum)
minimum = _binary(ops.minimum, np.minimum)
negative = _unary(ops.negative, np.negative)
abs = _unary(ops.absolute, np.abs)
exp = _unary(ops.exp, np.exp)
log = _unary(ops.log, np.log)
sqrt = _unary(ops.sqrt, np.sqrt)
tanh = _unary(ops.tanh, np.tanh)
sign = _unary(ops.sign, np.sign)

equal = _binary(ops.equal, np.equal)
not_equal = _binary(ops.not_equal, np.not_equal)
less = _binary(ops.less, np.less)
less_equal = _binary(ops.less_equal, np.less_equal)
greater = _binary(ops.greater, np.greater)
greater_equal = _binary(ops.greater_equal, np.greater_equal)
bitwise_and = _binary(ops.bitwise_and, np.bitwise_and)
bitwise_or = _binary(ops.bitwise_or, np.bitwise_or)


@answers_for(np.where)
def where(condition: Any, x: Any, y: Any) -> Tensor:
    """`x` where `condition` holds, and `y` elsewhere. The other branch adds no gradient."""
    return apply(ops.where, (as_tensor(condition), x, y))


def sigmoid(x: Any) -> Tensor:
    """1 / (1 + exp(-x))."""
    return apply(ops.sigmoid, (as_tensor(x),))


def relu(x: Any) -> Tensor:
    """max(x, 0). Its slope at 0 is 0."""
    return apply(ops.relu, (as_tensor(x),))


def softplus(x: Any) -> Tensor:
    """log(1 + exp(x)), a smooth ReLU."""
    return apply(ops.softplus, (as_tensor(x),))


def add_bias(x: Any, bias: Any) -> Tensor:
    """`x + bias`, under the name that a layer's graph shows."""
    return apply(ops.add_bias, (as_tensor(x), bias))
