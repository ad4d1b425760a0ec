"""Tensors lend their values to compiled code, which updates them in place.

A lent tensor's value and gradient lie in buffers that nobody else has seen. Its class is swapped
for one that notices any use, and answers it by handing the tensor copies and its own class back.
So the engine knows nothing of this, no array that a user holds ever changes, and while nobody
looks, a compiled step checks one flag instead of every parameter.
"""

from __future__ import annotations

import threading
import weakref
from functools import cache
from typing import Any

import numpy as np

from minigrad import leaves
from minigrad.compiler.memory import aligned
from minigrad.graph import PYTHON_NUMBERS, Node, clock, value_of

# Compiled calls share buffers, so they take turns.
LOCK = threading.RLock()


class Ledger:
    # The token of the compiled call that ran last, if no tensor has been taken back since.
    undisturbed: object = None


ledger = Ledger()
_put = object.__setattr__  # unnoticed by a lent tensor

IN_BUFFER = object()
NO_GRADIENT = "no gradient"
# What a call that does not care may have found:
CLEARED = "no gradient, or a spent one"  # its backward pass came before it looked
ANYTHING = "anything"  # it replaced the gradient without looking


def gradient_situation(gradient: Any, status: Any) -> Any:
    """All that the engine's behaviour depends on, but for the gradient's numbers."""
    if gradient is None or (isinstance(status, leaves.Round) and status.is_over):
        return NO_GRADIENT
    return ("spent", status.optimizers) if isinstance(status, leaves.Round) else (status,)


def is_as_good(situation: Any, found: Any) -> bool:
    """Whether a call that `found` one situation would have done the same in another."""
    if found is CLEARED:
        return situation is NO_GRADIENT or situation[0] == "spent"
    return found in (None, ANYTHING, situation)


class Loan:
    """One tensor's buffers. They never move, so compiled code can hold their addresses."""

    def __init__(self, tensor: Node) -> None:
        value = tensor._value
        self.kind = _kind(value)
        self.value = aligned(np.shape(value), np.asarray(value).dtype)
        self._gradient_buffer: np.ndarray | None = None
        self._tensor: Any = weakref.ref(tensor)
        self.is_out = False
        self.copy_outside: Any = None  # an array known to equal the buffer
        self.was_written = False
        # While the loan is out, these stand for the tensor's own:
        self.requires_grad = False
        self.gradient: Any = None  # None, IN_BUFFER, or what the tensor held
        self.status: Any = None

    @property
    def gradient_buffer(self) -> np.ndarray:
        if self._gradient_buffer is None:
            self._gradient_buffer = aligned(self.value.shape, self.value.dtype)
        return self._gradient_buffer

    def borrow(self, keep_buffer: bool = False) -> bool:
        """Take the tensor's value, unless its shape or dtype is no longer this loan's."""
        tensor = self._tensor()
        value = tensor._value
        if value is not self.copy_outside and not keep_buffer:
            if _kind(value) != self.kind:
                return False
            self.value[...] = self.copy_outside = value
        self.requires_grad = tensor._requires_grad
        self.status = getattr(tensor, "_grad_status", None)  # only leaves have one
        self.gradient = tensor._grad
        # In this order, and that of `give_back`, Ctrl-C at any point leaves the tensor whole.
        tensor.__class__ = _lent_class(tensor.__class__)
        _put(tensor, "_value", self)
        _put(tensor, "_grad", None)
        self.is_out = True
        return True

    def load_gradient(self) -> None:
        if self.gradient is not IN_BUFFER:
            self.gradient_buffer[...] = value_of(self.gradient)
            self.gradient = IN_BUFFER

    def give_back(self, tensor: Any) -> None:
        self.is_out, ledger.undisturbed = False, None
        if self.copy_outside is None:
            is_number = self.kind in PYTHON_NUMBERS
            self.copy_outside = self.value.item() if is_number else self.value.copy()[()]
        gradient = self.gradient_buffer.copy()[()] if self.gradient is IN_BUFFER else self.gradient
        _put(tensor, "_grad", gradient)
        _put(tensor, "_grad_status", self.status)
        _put(tensor, "_requires_grad", self.requires_grad)
        if self.was_written:
            _put(tensor, "_assigned", next(clock))
        _put(tensor, "_value", self.copy_outside)
        self.gradient, self.was_written = None, False


def _kind(value: Any) -> Any:
    return type(value) if type(value) in PYTHON_NUMBERS else (value.shape, value.dtype)


_loans: weakref.WeakValueDictionary[int, Loan] = weakref.WeakValueDictionary()


def loan_of(tensor: Node) -> Loan:
    """The loan that all compiled functions share for `tensor`."""
    with LOCK:
        loan = _loans.get(id(tensor))
        if loan is None or loan._tensor() is not tensor or loan.kind != _kind(tensor._value):
            loan = _loans[id(tensor)] = Loan(tensor)
        return loan


def describe(tensor: Node) -> tuple[Any, bool]:
    """A tensor's shape and dtype, and whether it requires a gradient, without disturbing it."""
    value = object.__getattribute__(tensor, "_value")
    if isinstance(value, Loan):
        return value.kind, value.requires_grad
    return _kind(value), object.__getattribute__(tensor, "_requires_grad")


@cache
def _lent_class(original: Any) -> type:
    def taken_back(tensor: Any) -> Any:
        with LOCK:
            loan = object.__getattribute__(tensor, "_value")
            if isinstance(loan, Loan):
                loan.give_back(tensor)
            _put(tensor, "__class__", original)  # last: other threads may then go ahead
        return tensor

    def get(self: Any, name: str) -> Any:
        return original if name == "__class__" else getattr(taken_back(self), name)

    def put(self: Any, name: str, value: Any) -> None:
        setattr(taken_back(self), name, value)

    members = {"__slots__": (), "__getattribute__": get, "__setattr__": put}
    return type(original.__name__, (original,), {**members, "__module__": original.__module__})
