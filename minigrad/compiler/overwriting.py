"""Notices where a Tensor cannot stand in for an array: `a -= b` overwrites only an array."""

import sys

from minigrad import ops
from minigrad.compiler.problems import Line, user_line
from minigrad.program import Instruction, Var
from minigrad.tensor import Tensor

_VIEWS = (ops.index, ops.reshape, ops.transpose)
_IN_PLACE = Tensor.__iadd__.__code__


class Overwriting:
    """Follows the values that would be NumPy arrays in the plain call."""

    def __init__(self) -> None:
        self._owners: dict[Var, Var] = {}  # each such value -> the one whose memory it shares
        self._overwritten: dict[Var | None, Line] = {}

    def add_argument(self, var: Var) -> None:
        self._owners[var] = var

    def hear(self, step: Instruction) -> None:
        varying = [var for var in step.operands if var.constant is None and not var.is_number]
        if varying and all(var in self._owners for var in varying):
            first = self._owners.get(step.operands[0], step.out)
            self._owners[step.out] = first if step.op in _VIEWS else step.out
        if step.operands and step.operands[0] in self._owners and step.out.shape and _is_in_place():
            self._overwritten[self._owners[step.operands[0]]] = user_line(sys._getframe())

    def line_that_changed(self, var: Var) -> Line | None:
        """Where the plain call would have overwritten this value, if it would have."""
        return self._overwritten.get(self._owners.get(var))


def _is_in_place() -> bool:
    frame = sys._getframe(3)  # the engine's `apply`, which may have called itself
    while frame.f_back and frame.f_back.f_code is frame.f_code:
        frame = frame.f_back
    return frame.f_back is not None and frame.f_back.f_code is _IN_PLACE
