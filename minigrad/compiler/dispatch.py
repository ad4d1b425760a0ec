"""`jit`: finds the compiled variant that fits a call, or works towards one."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple

from minigrad.compiler.arguments import Call, is_array
from minigrad.compiler.attempt import Attempt
from minigrad.compiler.entry import MISS, Entry, write_entry
from minigrad.compiler.guards import Guard, broken
from minigrad.compiler.native.machine import module_text
from minigrad.compiler.problems import JitError
from minigrad.compiler.variant import Variant
from minigrad.graph import Node, is_recording, tapes
from minigrad.program import Program, Source, numpy_source, simplify

CACHE_SIZE = 16  # compiled variants per function; the one unused for longest goes first
# A function whose surroundings never settle would be traced for ever. So after this many
# watched calls, each further one is followed by `_REST` plain ones.
_FREE_CALLS = 40
_REST = 200


class _Compiled(NamedTuple):
    signature: Any
    entry: Entry
    variant: Variant
    guards: list[Guard]


class jit:
    """Compile a function, such as a whole training step, to native code.

    A jitted call does what the plain call would have done, or traces again, or raises. The
    first three calls run the function itself; later ones run only the compiled program.
    `mg.jit.enabled = False` makes every jitted call a plain one.

    A function that cannot be compiled raises `JitError`. Given `on_problem`, it is told that
    error instead, and the function runs plainly from then on.
    """

    enabled = True

    def __init__(
        self, function: Callable[..., Any], on_problem: Callable[[JitError], None] | None = None
    ) -> None:
        if not callable(function):
            raise TypeError(
                f"jit takes a function, not {function!r:.60}. Write @mg.jit above a def."
            )
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self.compilations = 0
        self.retrace_reason = "it has not been called"
        self._on_problem = on_problem
        self._compiled: list[_Compiled] = []  # the latest first
        self._attempts: list[tuple[Any, Attempt]] = []
        self._shortcut: Entry = _miss
        self._busy = threading.Lock()
        self._watched_calls = 0
        self._rest: float = 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and jit.enabled:
            result = self._shortcut(args)
            if result is not MISS:
                return result
        return self._dispatch(args, kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return jit, (self.__wrapped__,)  # machine code does not travel

    # For the curious

    @property
    def program(self) -> Program:
        """What the latest compiled call ran. `mg.draw(step.program)` draws it."""
        return simplify(self._latest().trace.program)

    def source(self) -> Source:
        """That program as a NumPy function."""
        return numpy_source(self.program, getattr(self, "__name__", "program"))

    def llvm(self) -> str:
        """The LLVM IR of that program's kernels; "" if it is too long to compile."""
        native = self._latest().executable.native
        return module_text(native.functions) if native else ""

    def variant_that_just_ran(self) -> Variant | None:
        """The variant of the latest call, if it could run again at once."""
        ready = self._compiled and self._compiled[0].variant.can_run_at_once() and jit.enabled
        return self._compiled[0].variant if ready and not tapes() else None

    def _latest(self) -> Variant:
        if not self._compiled:
            raise JitError(
                f"Nothing has been compiled yet: {self.retrace_reason}. A function is compiled "
                "during its third call with the same kind of arguments."
            )
        return self._compiled[0].variant

    # The slow road

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # Under another tape, such as vmap's, the ops themselves have to be heard.
        if tapes() or not jit.enabled:
            return self.__wrapped__(*args, **kwargs)
        call = Call.of(args, kwargs)
        signature = call.signature()
        for compiled in self._compiled:
            if (
                compiled.signature == signature
                and (result := compiled.entry(call.leaves)) is not MISS
            ):
                self._use(compiled, call)
                return result
        self._rest -= 1
        if self._rest >= 0 or not self._busy.acquire(blocking=False):
            return self.__wrapped__(*args, **kwargs)
        try:
            return self._learn(signature, call)
        finally:
            self._busy.release()

    def _learn(self, signature: Any, call: Call) -> Any:
        known = (a for kind, a in self._attempts if kind == signature and a.still_applies())
        attempt = next(known, None)
        if attempt and attempt.problem:
            raise attempt.problem
        if any(
            hasattr(x, "__array__") and not (is_array(x) or isinstance(x, Node))
            for x in call.leaves
        ):
            self.retrace_reason = "it runs plainly: an argument is not an ndarray of real numbers"
            return self.__wrapped__(*call.args, **call.kwargs)
        if attempt and attempt.reason_to_stay_plain:
            return self.__wrapped__(*call.args, **call.kwargs)

        if attempt:
            result = attempt.trace(call)
        else:
            self.retrace_reason = self._why_new(signature, call)
            attempt = Attempt(self.__wrapped__, raise_at_once=not self._on_problem)
            result = attempt.begin(call)
            self._attempts = [(signature, attempt), *self._attempts][:CACHE_SIZE]
        self._watched_calls += 1
        self._rest = _REST * (self._watched_calls > _FREE_CALLS)
        if attempt.problem:
            if not self._on_problem:
                raise attempt.problem
            self.retrace_reason, self._rest = str(attempt.problem), math.inf
            self._on_problem(attempt.problem)
        elif attempt.reason_to_stay_plain:
            self.retrace_reason = f"it runs plainly: {attempt.reason_to_stay_plain}"
        elif attempt.agreed:
            variant = Variant(attempt.agreed)
            entry = write_entry(variant, attempt.guards, call)
            self._use(_Compiled(signature, entry, variant, attempt.guards), call)
            self._attempts = [pair for pair in self._attempts if pair[1] is not attempt]
            self.compilations += 1
        elif attempt.traces_made > 3:
            self.retrace_reason = (
                "no two traces were alike: each call had another tensor that requires a gradient, "
                "or looked at another number"
            )
        return result

    def _use(self, compiled: _Compiled, call: Call) -> None:
        others = [other for other in self._compiled if other is not compiled]
        self._compiled = [compiled, *others][:CACHE_SIZE]
        is_flat = not call.kwargs and list(map(id, call.args)) == list(map(id, call.leaves))
        self._shortcut = compiled.entry if is_flat else _miss

    def _why_new(self, signature: Any, call: Call) -> str:
        if not (self._compiled or self._attempts):
            return "it was the first call"
        for compiled in self._compiled:
            if compiled.signature == signature:
                if changes := broken(compiled.guards):
                    return f"{changes[0].path} changed"
                return compiled.variant.why_not() or "a tensor or a number that it looks at changed"
        for kind, attempt in self._attempts:
            if kind == signature and (changes := broken(attempt.guards)):
                return f"{changes[0].path} changed before it could be compiled"
        return f"it had new arguments ({call.in_words()}){' under no_grad' * (not is_recording())}"


def _miss(arguments: Any) -> Any:
    return MISS
