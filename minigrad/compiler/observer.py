"""Watches a call through Python's profiler hook: which code runs, and what it calls."""

from __future__ import annotations

import dis
import itertools
import linecache
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from minigrad import graph
from minigrad.ops.random import seed

# Their own state never changes what a step computes.
TRUSTED = frozenset({
    "abc", "builtins", "collections", "contextlib", "copy", "copyreg", "dataclasses", "enum",
    "functools", "inspect", "itertools", "math", "numbers", "numpy", "operator", "re", "threading",
    "typing", "weakref", "_collections_abc", "_weakrefset",
})  # fmt: skip
# Nothing that runs inside these matters. An op's own function runs again at every call.
_MUTED_MODULES = ("importlib", "_frozen_importlib", "warnings", "_py_warnings", "minigrad.program")
_MUTED_CODE = (graph.apply.__code__, graph.Op.__call__.__code__)
_REFLECTION = frozenset({"getattr", "hasattr", "vars", "__dict__", "attrgetter", "globals"})
_INPUT_OUTPUT = frozenset({"print", "input", "open", "write", "writelines", "urandom", "put"})

NO_LINE = "", 0
RANDOM_ADVICE = "Draw with mg.random instead, or pass the numbers in as an argument."


class JitError(RuntimeError):
    """A jitted function does something that its compiled form would silently not repeat."""


def package_of(thing: Any) -> str:
    return (getattr(thing, "__module__", None) or "").partition(".")[0]


def _source_line(filename: str, line: int) -> str:
    return f"{filename}, line {line}: {linecache.getline(filename, line).strip()}".rstrip(": ")


def user_line(frame: FrameType | None) -> tuple[str, int]:
    """The innermost line of the user's own code in the stack that ends in `frame`."""
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("minigrad", "numpy") and package not in sys.stdlib_module_names:
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return NO_LINE


def problem(what: str, line: tuple[str, int], advice: str) -> JitError:
    place = f"\n  {_source_line(*line)}" if line[0] else ""
    return JitError(f"jit: the function {what}.{place}\n{advice}")


@lru_cache(maxsize=4096)
def _mentions(code: CodeType) -> list[tuple[str, str, int]]:
    """(instruction, name, line) for each global, attribute and variable that `code` names."""
    return [
        (
            step.opname,
            step.argval,
            (step.positions and step.positions.lineno) or code.co_firstlineno,
        )
        for step in dis.get_instructions(code)
        if isinstance(step.argval, str)
    ]


class Observer:
    """What is learned about a function, over all the calls that were observed."""

    def __init__(self) -> None:
        self.executed: dict[CodeType, str] = {}  # -> "user", "minigrad", "trusted" or "muted"
        self.user_code: dict[CodeType, dict[str, Any]] = {}  # -> its globals
        self.user_names: set[str] = set()
        self.library_names: set[str] = set()
        self.searched: dict[int, Any] = {}  # objects whose attributes minigrad went through
        self.problem: JitError | None = None
        self._muted_by: FrameType | None = None

    @property
    def uses_reflection(self) -> bool:
        return not _REFLECTION.isdisjoint(self.user_names)

    def globals_named(self) -> Iterator[tuple[dict[str, Any], str]]:
        for code, namespace in self.user_code.items():
            for instruction, name, _ in _mentions(code):
                is_global = instruction.endswith("_GLOBAL") or "globals" in code.co_names
                if is_global and name in namespace:
                    yield namespace, name

    def line_naming(self, name: str) -> tuple[str, int]:
        """A line that stores to `name`, or else one that mentions it."""
        found = [
            (not instruction.startswith("STORE"), code.co_filename, line)
            for code in self.user_code
            for instruction, mentioned, line in _mentions(code)
            if mentioned == name and "CLOSURE" not in instruction
        ]
        return min(found, key=lambda mention: mention[0])[1:] if found else NO_LINE

    @contextmanager
    def watching(self) -> Iterator[None]:
        previous: Any = sys.getprofile()
        before = _numpy_random_state()
        self._muted_by = self.problem = None
        sys.setprofile(self._hear)
        try:
            yield
        finally:
            sys.setprofile(previous if callable(previous) else None)
            if hasattr(previous, "enable"):  # cProfile's hook can only be put back by itself
                previous.enable()
        if before is not None and before != _numpy_random_state():
            self._report("draws from np.random", self.line_naming("random"), RANDOM_ADVICE)

    def _hear(self, frame: FrameType, event: str, callee: Any) -> None:
        if self._muted_by is not None:
            if event == "return" and frame is self._muted_by:
                self._muted_by = None
        elif event == "call":
            if (self.executed.get(frame.f_code) or self._meet(frame)) == "muted":
                self._muted_by = frame
        elif event == "c_call":
            role = self.executed.get(frame.f_code)
            if role == "user":
                self._check_builtin(frame, callee)
            elif role == "minigrad" and callee is vars and frame.f_code.co_name != "__setattr__":
                owner = frame.f_locals.get("self")
                self.searched[id(owner)] = owner

    def _meet(self, frame: FrameType) -> str:
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        package = module.partition(".")[0]
        if code in _MUTED_CODE or module.startswith((*_MUTED_MODULES, "minigrad.compiler.capture")):
            role = "muted"
        elif package in TRUSTED or module.startswith("minigrad.compiler"):
            role = "trusted"
        elif package == "minigrad":
            role = "minigrad"
            # Its private attributes are caches, which never change a result.
            self.library_names.update(name for name in code.co_names if not name.startswith("_"))
        else:
            role = "user"
            self.user_code[code] = frame.f_globals
            self.user_names.update(name for _, name, _ in _mentions(code))
        names = [name for _, name, _ in _mentions(code)] if role == "user" else []
        if code is seed.__code__ or ("random", "seed") in itertools.pairwise(names):
            line = self.line_naming("seed")
            self._report("seeds a random stream", line, "Seed it once, outside the function.")
        self.executed[code] = role
        return role

    def _check_builtin(self, frame: FrameType, callee: Any) -> None:
        name = callee.__name__
        if isinstance(getattr(callee, "__self__", None), random.Random):
            self._report("draws from Python's random", user_line(frame), RANDOM_ADVICE)
        elif callee.__module__ == "time" or name in ("now", "today"):
            self._report(
                "uses the clock", user_line(frame), "Do that outside, and pass the time in."
            )
        elif name in _INPUT_OUTPUT:
            advice = "Return what you need, and do that outside the function."
            self._report(
                f"calls {name}(), which compiled code would skip", user_line(frame), advice
            )

    def _report(self, what: str, line: tuple[str, int], advice: str) -> None:
        self.problem = self.problem or problem(what, line, advice)


def _numpy_random_state() -> Any:
    module = sys.modules.get("numpy.random")
    if module is None:
        return None
    _, words, *rest = module.get_state()
    return words.tobytes(), rest
