"""The circular and hyperbolic functions, and their inverses. `tanh` is among the activations."""

import numpy as np

from minigrad.graph import Op, Value
from minigrad.ops.arithmetic import sqrt
from minigrad.ops.registry import elementwise

sin: Op = elementwise("sin", np.sin, lambda g, out, x: g * cos(x))
cos: Op = elementwise("cos", np.cos, lambda g, out, x: -g * sin(x))
tan = elementwise("tan", np.tan, lambda g, out, x: g * (1 + out * out))
sinh: Op = elementwise("sinh", np.sinh, lambda g, out, x: g * cosh(x))
cosh: Op = elementwise("cosh", np.cosh, lambda g, out, x: g * sinh(x))

# (1 - x) * (1 + x) keeps the digits that 1 - x * x loses near 1.
arcsin = elementwise("arcsin", np.arcsin, lambda g, out, x: g / sqrt((1 - x) * (1 + x)))
arccos = elementwise("arccos", np.arccos, lambda g, out, x: -g / sqrt((1 - x) * (1 + x)))
arctan = elementwise("arctan", np.arctan, lambda g, out, x: g / (1 + x * x))
arcsinh = elementwise("arcsinh", np.arcsinh, lambda g, out, x: g / cosh(out))
arccosh = elementwise("arccosh", np.arccosh, lambda g, out, x: g / sinh(out))
arctanh = elementwise("arctanh", np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))


def _nonzero(radius: Value) -> Value:
    """1 in place of 0, so that the slopes at the origin are 0 / 1."""
    return radius + (radius == 0)


hypot = elementwise(
    "hypot",
    np.hypot,
    lambda g, out, a, b: g * a / _nonzero(out),
    lambda g, out, a, b: g * b / _nonzero(out),
)


def _over_radius_squared(side: Value, y: Value, x: Value) -> Value:
    radius = _nonzero(hypot(x, y))  # x * x + y * y would underflow long before the result does
    return side / radius / radius


arctan2 = elementwise(
    "arctan2",
    np.arctan2,
    lambda g, out, y, x: g * _over_radius_squared(x, y, x),
    lambda g, out, y, x: -g * _over_radius_squared(y, y, x),
)
