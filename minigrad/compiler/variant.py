"""A compiled form of a function, and the state that it borrows."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad import leaves, release
from minigrad.compiler.capture import State
from minigrad.compiler.executable import Executable
from minigrad.compiler.loans import (
    IN_BUFFER,
    NO_GRADIENT,
    Loan,
    gradient_situation,
    is_as_good,
    ledger,
    loan_of,
)
from minigrad.compiler.memory import aligned
from minigrad.compiler.trace import Trace
from minigrad.program import Var


class Variant:
    """Runs one trace's program on the tensors that the trace found."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._loans = [(state, loan_of(state.tensor)) for state in trace.states]
        used = {var for step in trace.program.instructions for var in step.operands}
        self._used = used.union(trace.program.outputs)
        self.buffers: dict[Var, np.ndarray] = {}
        updates = []
        for state, loan in self._loans:
            self.buffers[state.value] = loan.value
            if state.gradient:
                self.buffers[state.gradient] = loan.gradient_buffer
            updates += [loan.value] if state.new_value else []
            updates += [loan.gradient_buffer] if state.new_gradient else []
        for var in trace.program.inputs:
            if var not in self.buffers:
                self.buffers[var] = aligned(var.shape, var.dtype)
        inputs = [self.buffers[var] for var in trace.program.inputs]
        self.executable = Executable(trace.program, inputs, updates)

        # If a call leaves things as it found them, the next needs no bookkeeping at all.
        self._is_steady = all(
            is_as_good(state.left, state.found) and state.requires_grad == state.required_grad
            for state in trace.states
        )
        self.token = object()
        self.batch_loop: Any = None  # see batches.py
        self.round = leaves.Round()  # as the latest call left it
        self.optimizers: frozenset[int] | None = None

    def can_run_at_once(self) -> bool:
        """Whether nothing has happened to the state since this variant ran."""
        is_same_round = self.round.optimizers is self.optimizers and not self.round.is_over
        return ledger.undisturbed is self.token and is_same_round

    def run_with_bookkeeping(self) -> bool:
        """Borrow the state, run, and leave gradients as the plain call would. False: it cannot."""
        ledger.undisturbed = None
        for state, loan in self._loans:
            if not (loan.is_out or loan.borrow()) or self.mismatch(state, loan):
                return False
        for state, loan in self._loans:
            if state.gradient in self._used:
                loan.load_gradient()
            if state.new_value:
                loan.copy_outside, loan.was_written = None, True
        ledger.undisturbed = running = object()
        if self.executable.run():
            return False
        was_disturbed = ledger.undisturbed is not running  # by a custom op that looked at a tensor

        if self.trace.ran_backward:
            release.walked.release_outdated()
            leaves.begin_round()
        self.round = leaves.rounds.current
        self.optimizers = self.round.optimizers = self.round.optimizers | self.trace.optimizers
        for state, loan in self._loans:
            self._settle(state, loan)
        ledger.undisturbed = self.token if self._is_steady and not was_disturbed else None
        return True

    @staticmethod
    def mismatch(state: State, loan: Loan) -> str:
        if loan.requires_grad != state.required_grad:
            return "a tensor was frozen or unfrozen"
        if not is_as_good(gradient_situation(loan.gradient, loan.status), state.found):
            return "gradients were cleared, added up or applied in another way"
        return ""

    def why_not(self) -> str:
        reasons = (self.mismatch(*pair) for pair in self._loans if pair[1].is_out)
        return next(filter(None, reasons), "")

    def _settle(self, state: State, loan: Loan) -> None:
        if not loan.is_out:
            loan.borrow(keep_buffer=bool(state.new_value))
        if state.new_value:
            loan.copy_outside, loan.was_written = None, True
        loan.requires_grad = state.requires_grad
        if state.left is NO_GRADIENT:
            loan.gradient = None
        elif state.left is not None:
            loan.gradient = IN_BUFFER if state.new_gradient else loan.gradient
            loan.status = self.round if state.left[0] == "spent" else state.left[0]
