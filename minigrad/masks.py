"""Keeps a branch that `where` did not choose out of the gradient.

`where(x > 1, sqrt(x), 3 * x)` at x = 0 hands sqrt a gradient of 0, but sqrt's slope there is
infinite, and 0 * inf is NaN. So a mask travels down the branch beside the gradient: a count,
for each element, of the places that used it. Where the count is 0, nothing is passed on.
"""

from typing import Any

import numpy as np

from minigrad import ops
from minigrad.graph import Family, Node, Op, Value

Masks = dict[Node, Value]


def edge_mask(
    op: Op, position: int, mask: Value, out: Value, operands: Any, params: Any
) -> Value | None:
    """The mask that an op, itself under `mask`, hands to one operand. None means all of it."""
    if op is ops.where:
        mask = np.float32(1) if mask is None else mask
        return op.rules[position](mask, out, *operands)
    if mask is None or op.family is Family.ELEMENTWISE:
        return mask
    if op.family is Family.LINEAR:
        return op.rules[position](mask, out, *operands, **params)
    return None


def silence(op: Op, contribution: Value, mask: Value | None) -> Value:
    """Zero a contribution outside its mask. Linear ops and `where` cannot have spoiled it."""
    if mask is None or op.family is not Family.ELEMENTWISE or op is ops.where:
        return contribution
    return ops.where(mask != 0, contribution, 0)


def merge(masks: Masks, operand: Node, mask: Value | None, is_first: bool) -> None:
    """An element counts if any consumer used it, so one consumer without a mask lifts it."""
    if mask is None:
        masks.pop(operand, None)
    elif is_first:
        masks[operand] = mask
    elif operand in masks:
        masks[operand] = masks[operand] + mask
