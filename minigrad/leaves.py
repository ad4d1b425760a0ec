"""What happens to a leaf between passes: its gradient adds up, is spent, and its value changes.

`step()` spends the gradients that it applies. They stay readable until the next backward pass,
which then starts from nothing. That is why the usual loop is right without `zero_grad()`.
"""

import threading
import warnings
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from minigrad.graph import Node, Value, clock, mode, value_of

# A leaf's `_grad_status` is FRESH, OUTDATED, or the Round in which the gradient was spent.
FRESH = None
OUTDATED = "outdated"  # the leaf was assigned after the gradient was computed


class Round:
    """The time from one backward pass to the next."""

    is_over = False
    optimizers: frozenset[int] = frozenset()  # the ids of those that have stepped in it


class _Rounds(threading.local):
    def __init__(self) -> None:
        self.current = Round()


rounds = _Rounds()
_warned: weakref.WeakValueDictionary[int, Node] = weakref.WeakValueDictionary()


def begin_round() -> None:
    rounds.current.is_over = True
    rounds.current = Round()


def visible_grad(leaf: Node) -> Value | None:
    """What `.grad` shows."""
    status = _status(leaf)
    return None if isinstance(status, Round) and status.is_over else leaf._grad


def unspent_grad(leaf: Node) -> Value | None:
    """The gradient that no optimizer has applied yet."""
    return None if type(_status(leaf)) is Round else leaf._grad


def grads_for(optimizer: object, parameters: list[Any]) -> dict[Any, Value]:
    """The gradients that `optimizer` has not applied yet. Two optimizers may share a leaf."""
    _tell_tapes(parameters)
    now = rounds.current
    spent_by_others = now if now.optimizers and id(optimizer) not in now.optimizers else FRESH
    usable = (FRESH, OUTDATED, spent_by_others)
    return {
        leaf: leaf._grad
        for leaf in parameters
        if leaf._grad_status in usable and leaf._grad is not None and leaf._requires_grad
    }


def set_grad(leaf: Node, gradient: Value | None) -> None:
    for tape in mode.get()[1]:
        tape.touch_grad(leaf, replaces=True)
    leaf._grad, leaf._grad_status = gradient, FRESH


def spend(leaf: Node) -> None:
    leaf._grad_status = rounds.current


def accumulate(gradients: dict[Node, Value]) -> None:
    """Add the gradients of one backward pass to those that the leaves still hold."""
    _tell_tapes(gradients)
    outdated = []
    for leaf, gradient in gradients.items():
        status = leaf._grad_status
        if type(status) is not Round and leaf._grad is not None:
            if status is OUTDATED and np.any(value_of(leaf._grad)):
                outdated.append(leaf)
            gradient = leaf._grad + gradient
        leaf._grad, leaf._grad_status = gradient, FRESH
    if outdated and any(id(leaf) not in _warned for leaf in outdated):
        _warned.update({id(leaf): leaf for leaf in outdated})
        warnings.warn(
            "backward() added to a gradient from before its tensor was changed. If you update "
            "by hand, clear gradients between steps with zero_grad() or `p.grad = None`.",
            stacklevel=4,
        )


def assign(leaf: Node, source: Value) -> None:
    """Swap in a new value of the right shape and dtype, which nobody will write to."""
    if isinstance(source, Node):
        for tape in mode.get()[1]:
            tape.assign(leaf, source)
        source = source._value
    leaf._value = source
    leaf._assigned = next(clock)
    if leaf._grad is not None and leaf._grad_status is FRESH:
        leaf._grad_status = OUTDATED


def _status(leaf: Node) -> Any:
    _tell_tapes((leaf,))
    return leaf._grad_status


def _tell_tapes(touched: Iterable[Node]) -> None:
    for tape in mode.get()[1]:
        for leaf in touched:
            tape.touch_grad(leaf)
