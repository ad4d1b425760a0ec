"""Losses and metrics over a whole data set, without a graph."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from minigrad.functions import concatenate, stack
from minigrad.graph import no_grad
from minigrad.nn.module import Module
from minigrad.tensor import Tensor
from minigrad.training.epoch import Loss
from minigrad.training.pairing import call_checked

Metric = Callable[[Any, Tensor], Any]
Metrics = Metric | Iterable[Metric] | Mapping[str, Metric] | None

_ROWS_AT_ONCE = 128  # at least: without a graph, memory allows more than in training


def named_metrics(metrics: Metrics) -> dict[str, Metric]:
    """Each metric under its key in the history."""
    given: Any = [metrics] if callable(metrics) or isinstance(metrics, str) else metrics or []
    pairs = given.items() if isinstance(given, Mapping) else [(_name(f), f) for f in given]
    named: dict[str, Metric] = {}
    for name, metric in pairs:
        if not callable(metric):
            raise TypeError(f"fit: a metric is a function such as nn.accuracy, not {metric!r}.")
        if name in (*named, "loss", "lr"):
            raise ValueError(
                f"fit: the name {name!r} is taken. Name the metrics in a dict: {{'mine': f}}."
            )
        named[name] = metric
    return named


def _name(metric: Any) -> str:
    function = getattr(metric, "func", metric)  # functools.partial has no name of its own
    return getattr(function, "__name__", type(function).__name__).replace("<lambda>", "metric")


@no_grad()
def evaluate(
    model: Module,
    x: np.ndarray,
    y: np.ndarray,
    batch_size: int,
    metrics: Mapping[str, Metric],
    loss: Loss | None = None,
) -> dict[str, float]:
    """Each metric sees all predictions at once, since few are means over batches."""
    size = max(batch_size, _ROWS_AT_ONCE)
    prediction = _joined([model(Tensor(x[i : i + size])) for i in range(0, len(x), size)])
    target = Tensor(y)
    scores = {"loss": _loss_per_batch(loss, prediction, target, batch_size)} if loss else {}
    for name, metric in metrics.items():
        scores[name] = float(call_checked(f"the metric {name!r}", metric, prediction, target))
    return scores


def _joined(outputs: list[Any]) -> Any:
    if isinstance(outputs[0], tuple | list):  # a model with several outputs
        return tuple(_joined(list(parts)) for parts in zip(*outputs, strict=True))
    joined = concatenate(outputs) if outputs[0].ndim else stack(outputs).mean()
    joined._unrecorded_op = outputs[0]._unrecorded_op  # tells logits from probabilities
    return joined


def _rows(output: Any, rows: slice) -> Any:
    if isinstance(output, tuple):
        return tuple(_rows(part, rows) for part in output)
    return output[rows] if output.ndim else output


def _loss_per_batch(loss: Loss, prediction: Any, target: Tensor, batch_size: int) -> float:
    """The mean over batches, as in training, so that the two curves can be compared."""
    rows = len(target)

    def losses(size: int) -> tuple[np.ndarray, np.ndarray]:
        """The loss of each batch, and its share of the rows."""
        starts = range(0, rows, size)
        parts = [slice(start, start + size) for start in starts]
        values = [float(loss(_rows(prediction, part), target[part])) for part in parts]
        return np.array(values), np.diff([*starts, rows]) / rows

    if rows > 3 * batch_size:
        # Most losses are a mean or a sum over the rows, and then need no cutting into batches.
        (whole,), (halves, shares) = losses(rows)[0].tolist(), losses(rows // 2 + 1)
        if math.isclose(whole, halves.dot(shares), rel_tol=1e-5):
            return whole
        if math.isclose(whole, halves.sum(), rel_tol=1e-5):
            return whole * batch_size / rows
    return float(np.dot(*losses(batch_size)))
