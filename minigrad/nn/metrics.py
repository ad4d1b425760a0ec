"""Scores that are read, not trained on."""

from typing import Any

from minigrad import ops
from minigrad.functions import where
from minigrad.functions.arguments import as_float_tensor
from minigrad.functions.losses import paired
from minigrad.nn.losses import counted_labels
from minigrad.tensor import Tensor, as_tensor


def accuracy(
    prediction: Any, target: Any, threshold: float | None = None, ignore_index: int = -100
) -> Tensor:
    """The share of samples whose largest score, along the last axis, is at their label.

    `target` holds labels or one-hot rows. A single score per sample means class 1 above
    `threshold`. By default that is 0.5 for probabilities, and 0 for logits: the output of a
    layer without an activation, or any scores that leave [0, 1].
    """
    scores, target = as_float_tensor(prediction), as_tensor(target)
    if scores.shape[-1:] in ((), (1,)) or (scores.ndim == 1 and target.ndim > 0):
        return _binary_accuracy(scores, target, threshold)
    if target.shape == scores.shape:
        total = target.sum(-1)
        message = "accuracy: a row of the target adds up to {}. Pass labels, or one-hot rows."
        ops.require(abs(total - 1.0) < 1e-2, total, error=ValueError, message=message)
        target = target.argmax(-1)
    labels, counted = counted_labels("accuracy", scores, target, ignore_index)
    right = scores.argmax(-1) == labels
    if counted is None:
        return right.mean()
    return (right & counted).sum() / ops.maximum(counted.sum(), 1)


def _binary_accuracy(scores: Tensor, target: Tensor, threshold: Any) -> Tensor:
    if threshold is None and (scores._op or scores._unrecorded_op) in (ops.add_bias, ops.matmul):
        threshold = 0.0
    elif threshold is None:
        threshold = where((scores.min() >= 0) & (scores.max() <= 1), 0.5, 0.0)
    scores, target = paired("accuracy", scores, target)
    message = "accuracy: one score per sample tells two classes apart, so label 0 and 1, not {}."
    ops.require(abs(target) <= 1, target, error=ValueError, message=message)
    return ((scores > threshold) == (target > 0.5)).mean()
