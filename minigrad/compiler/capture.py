"""The tape behind jit: it records a call, and finds the state that the call reads and changes."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad import leaves, ops
from minigrad.compiler.executable import CheckFailed
from minigrad.compiler.loans import ANYTHING, CLEARED, NO_GRADIENT, gradient_situation
from minigrad.compiler.observer import JitError, problem, user_line
from minigrad.graph import NO_PARAMS, Family, Node, Op, Value, clock, leaf, value_of
from minigrad.program import Instruction, Recorder, Var
from minigrad.tensor import Tensor

Setting = tuple[dict[str, Any], str, int | None]  # settings[key], or item i of that tuple


@dataclass(eq=False)
class State:
    """A tensor that is older than the call, as the call found it and as it left it."""

    tensor: Any
    value: Var
    required_grad: bool
    found: Any = None  # the gradient's situation; None if the call never looked
    gradient: Var | None = None
    # Filled in afterwards:
    requires_grad: bool = False
    left: Any = None
    new_value: Var | None = None
    new_gradient: Var | None = None

    @property
    def is_plain_data(self) -> bool:
        return self.tensor.__class__ is Tensor and self.found is None and not self.required_grad

    @property
    def summary(self) -> tuple[Any, ...]:
        return id(self.tensor), self.value.type, self.required_grad, self.found


class Capture(Recorder):
    def __init__(self, raise_at_once: bool) -> None:
        super().__init__()
        self.states: dict[Node, State] = {}
        self.settings: dict[Var, Setting] = {}
        self.assumptions: list[Any] = []  # the Python numbers that the call looked at
        self.lines: dict[Var, tuple[str, int]] = {}
        self.problem: JitError | None = None
        self.reason_to_stay_plain = ""
        self._raise_at_once = raise_at_once
        self._began, self._round = next(clock), leaves.rounds.current
        self._from_arrays: set[Var] = set()  # what depends on arrays that may change
        self._from_numbers: set[Var] = set()
        self._stand_ins: dict[tuple[int, str, int | None], Node] = {}

    def add_input(self, node: Node, name: str | None = None) -> Var:
        var = super().add_input(node, name)
        (self._from_numbers if var.is_number else self._from_arrays).add(var)
        return var

    def meet(self, node: Any) -> Var:
        if node._order > self._began:
            return super().meet(node)
        if node._op is not None:
            self.reason_to_stay_plain = "it uses a tensor whose graph was recorded outside it"
        self.states[node] = State(node, self.add_input(node, node.name), node._requires_grad)
        return self.states[node].value

    def record(
        self, node: Node, op: Op, operands: tuple[Value, ...], saved: Any, params: Mapping[str, Any]
    ) -> None:
        super().record(node, op, operands, saved, params)
        step = self.instructions[-1]
        if op.family is Family.RANDOM or not self._from_arrays.isdisjoint(step.operands):
            self._from_arrays.add(step.out)
        elif not self._from_numbers.isdisjoint(step.operands):
            self._from_numbers.add(step.out)
        if any(var.constant is not None for var in step.operands):
            self.lines[step.out] = user_line(sys._getframe(1))

    def assign(self, leaf: Node, source: Node) -> None:
        self.touch_grad(leaf)  # assignment outdates it
        super().assign(leaf, source)

    def touch_grad(self, node: Node, replaces: bool = False) -> None:
        self.var(node)
        state = self.states.get(node)
        if state is None or state.found is not None:
            return
        state.found = ANYTHING if replaces else gradient_situation(node._grad, node._grad_status)
        if state.found is NO_GRADIENT and self.ran_backward:
            state.found = CLEARED
        if state.found not in (NO_GRADIENT, CLEARED, ANYTHING):
            node._grad = leaf(value_of(node._grad))
            state.gradient = self.add_input(node._grad)

    def setting(self, settings: dict[str, Any], key: str, value: Value) -> Value:
        def stand_in(number: Any, position: int | None) -> Value:
            place = id(settings), key, position
            if place not in self._stand_ins:
                self._stand_ins[place] = leaf(float(number))
                self.settings[self.add_input(self._stand_ins[place], key)] = settings, key, position
            kept = self._stand_ins[place]
            return kept if kept._value == number else number  # the call itself has changed it

        if isinstance(value, float):
            return stand_in(value, None)
        if type(value) is tuple and all(isinstance(item, float) for item in value):
            return tuple(stand_in(item, position) for position, item in enumerate(value))
        return value

    def read(self, node: Node, how: str) -> None:
        var = self.var(node)
        if var in self._from_arrays:
            advice = (
                "Compiled code runs no Python, so it cannot act on values. Choose with mg.where, "
                "keep arrays as Tensors, and return what you want to look at."
            )
            found = problem(
                f"needs a tensor's value for {how.rstrip(',')}", user_line(sys._getframe(1)), advice
            )
            self.problem = self.problem or found
            if self._raise_at_once:
                raise found
        elif var in self._from_numbers:
            # Python may look at a number: the program then holds only while it looks the same.
            seen = node._value
            if how == "a branch":
                var, seen = self._compare(ops.not_equal, var, 0), bool(seen)
            self.assumptions.append(np.asarray(seen).tobytes())
            holds = self._compare(ops.equal, var, seen)
            params = {"error": CheckFailed, "message": ""}
            self.instructions.append(
                Instruction(ops.require, (holds, holds), params, Var(holds.shape, holds.dtype))
            )

    def _compare(self, op: Op, var: Var, value: Any) -> Var:
        out = Var(var.shape, np.dtype(bool))
        self.instructions.append(Instruction(op, (var, Var.of_constant(value)), NO_PARAMS, out))
        return out

    @property
    def ran_backward(self) -> bool:
        return self._round.is_over

    def finish(self) -> None:
        """Note how the call has left its state."""
        for state in list(self.states.values()):
            tensor = state.tensor
            state.requires_grad = tensor._requires_grad
            if (value := self.var(tensor)) is not state.value:
                state.new_value = value
                if value.type != state.value.type:
                    self.reason_to_stay_plain = "it changes the dtype of a tensor"
            if state.found is not None:
                state.left = gradient_situation(tensor._grad, tensor._grad_status)
                if (
                    state.left != NO_GRADIENT
                    and (new := self.var(tensor._grad)) is not state.gradient
                ):
                    state.new_gradient = new
