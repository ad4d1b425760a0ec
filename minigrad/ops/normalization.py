"""The steps of the normalisation layers that would be slow if composed."""

from minigrad.graph import Value
from minigrad.ops.arithmetic import sqrt
from minigrad.ops.reductions import Axes, count, mean, reduction
from minigrad.ops.registry import primitive

mean_square = reduction(
    "mean_square",
    lambda x, axis, keepdims: mean(x * x, axis=axis, keepdims=keepdims),
    lambda g, out, x, axis: g * (2 / max(count(x, axis), 1)) * x,
    composite=True,
)


def _average(x: Value, axis: Axes) -> Value:
    return mean(x, axis=axis, keepdims=True)


def _centered_and_deviation(x: Value, axis: Axes, eps: float) -> tuple[Value, Value]:
    centered = x - _average(x, axis)
    return centered, sqrt(_average(centered * centered, axis) + eps)


def _standardize(x: Value, axis: Axes, eps: float) -> Value:
    centered, deviation = _centered_and_deviation(x, axis, eps)
    return centered / deviation


def _standardize_rule(g: Value, out: Value, x: Value, axis: Axes, eps: float) -> Value:
    """Shifting or stretching x changes nothing, so those two directions are taken out of g."""
    _, deviation = _centered_and_deviation(x, axis, eps)
    return (g - _average(g, axis) - out * _average(g * out, axis)) / deviation


# (x - mean) / sqrt(variance + eps)
standardize = primitive("standardize", _standardize, _standardize_rule, composite=True)
