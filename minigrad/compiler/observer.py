"""Watches a call through Python's profiler hook: which code runs, and what it calls."""

from __future__ import annotations

import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any

from minigrad import graph
from minigrad.compiler.mentions import mentions
from minigrad.compiler.problems import (
    NO_LINE,
    RANDOM_ADVICE,
    JitError,
    Line,
    is_users,
    module_of,
    problem,
    user_line,
)

# Their own state never changes what a step computes.
TRUSTED = frozenset({
    "abc", "builtins", "contextlib", "copyreg", "enum", "functools", "inspect", "itertools", "math",
    "numbers", "numpy", "operator", "re", "threading", "typing", "weakref", "_weakrefset",
})  # fmt: skip
# These look into the objects that they are given, so they count as the code of whoever calls them.
_AS_THEIR_CALLER = frozenset({"collections", "_collections_abc", "copy", "dataclasses"})
# Nothing that runs inside these matters. An op's own function runs again at every call.
_MUTED_MODULES = (
    "importlib", "_frozen_importlib", "warnings", "_py_warnings", "minigrad.program",
    "minigrad.compiler.capture",
)  # fmt: skip
_RUNNING_AN_OP = (graph.apply.__code__, graph.Op.__call__.__code__)
_REFLECTION = frozenset({"getattr", "hasattr", "vars", "__dict__", "attrgetter", "globals"})
_INPUT_OUTPUT = frozenset({"print", "input", "open", "write", "writelines", "tofile"})
_TYPE_TESTS = frozenset({"isinstance", "type", "isscalar"})
_STOOD_IN_FOR = frozenset({"ndarray", "generic", "float", "Real", "Number", "Tensor", "isscalar"})


class Observer:
    """What is learned about a function, over all the calls that were observed."""

    def __init__(self) -> None:
        self.roles: dict[CodeType, str] = {}  # "user", "minigrad", "trusted" or "muted"
        self.user_code: dict[CodeType, dict[str, Any]] = {}  # -> its globals
        self.named: dict[str, set[str]] = defaultdict(set)  # by the user's code, by kind of mention
        self.library_names: set[str] = set()
        self.searched: dict[int, Any] = {}  # objects whose attributes minigrad went through
        self.uses_reflection = self.tests_types = False
        # About the latest call:
        self.problem: JitError | None = None
        self.caught_an_error = False
        self._muted_by: FrameType | None = None
        self._touching_the_stream: dict[CodeType, tuple[str, str]] = {}

    def globals_named(self) -> Iterator[tuple[dict[str, Any], str]]:
        for code, namespace in self.user_code.items():
            for kind, name, _, _ in mentions(code):
                if (kind == "global" or "globals" in code.co_names) and name in namespace:
                    yield namespace, name
                elif kind == "import" and name in sys.modules:
                    yield sys.modules, name

    def line_naming(self, path: str) -> Line:
        """A line that stores to the last name in `path`, or else one that mentions a name in it."""
        own_code = [code for code in self.user_code if is_users(code)]
        for name in reversed([part.partition("[")[0] for part in path.split(".")]):
            found = [(code, m) for code in own_code for m in mentions(code) if m.name == name]
            if found:
                code, mention = max(found, key=lambda pair: pair[1].is_store)
                return code.co_filename, mention.line
        return NO_LINE

    @contextmanager
    def watching(self) -> Iterator[None]:
        previous: Any = sys.getprofile()
        before = _numpy_random_state()
        self._muted_by = self.problem = None
        self.caught_an_error = False
        sys.setprofile(self._hear)
        try:
            yield
        finally:
            sys.setprofile(previous if callable(previous) else None)
            if hasattr(previous, "enable"):  # cProfile's hook can only be put back by itself
                previous.enable()
        if before is not None and before != _numpy_random_state():
            self._report("draws from np.random", self.line_naming("random"), RANDOM_ADVICE)

    def _hear(self, frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if self._muted_by is not None:
            if event == "return" and frame is self._muted_by:
                self._muted_by = None
                self.caught_an_error |= code in _RUNNING_AN_OP and argument is None  # it raised
        elif event == "call":
            if (self.roles.get(code) or self._meet(frame)) == "muted":
                self._muted_by = frame
            elif code in self._touching_the_stream:
                what, advice = self._touching_the_stream[code]
                line = self.line_naming("seed") if code in self.user_code else user_line(frame)
                self._report(what, line, advice)
        elif event == "c_call":
            self._check_builtin(frame, argument)

    def _meet(self, frame: FrameType) -> str:
        code, module = frame.f_code, module_of(frame)
        package = module.partition(".")[0]
        if (
            package in _AS_THEIR_CALLER
            and frame.f_back
            and frame.f_back.f_code not in self.user_code
        ):
            return "trusted"
        if code in _RUNNING_AN_OP or module.startswith(_MUTED_MODULES):
            role = "muted"
        elif package in TRUSTED or module.startswith("minigrad.compiler"):
            role = "trusted"
        elif package == "random":
            role = "trusted"
            self._touching_the_stream[code] = "draws from Python's random", RANDOM_ADVICE
        elif package == "minigrad":
            role = "minigrad"
            # Its private attributes are caches, which never change a result.
            self.library_names.update(name for name in code.co_names if not name.startswith("_"))
            if "generator" in code.co_names:
                what = "seeds, shuffles or draws initial weights"
                self._touching_the_stream[code] = what, "Do that outside the function."
        else:
            role = "user"
            self._study(code, frame.f_globals)
        self.roles[code] = role
        return role

    def _study(self, code: CodeType, namespace: dict[str, Any]) -> None:
        self.user_code[code] = namespace
        for mention in mentions(code):
            self.named[mention.kind].add(mention.name)
        names = [mention.name for mention in mentions(code)]
        self.uses_reflection |= not _REFLECTION.isdisjoint(code.co_names)
        self.tests_types |= not (_TYPE_TESTS.isdisjoint(names) or _STOOD_IN_FOR.isdisjoint(names))
        if ("random", "seed") in pairwise(names):
            self._touching_the_stream[code] = "seeds a random stream", "Seed it once, outside."

    def _check_builtin(self, frame: FrameType, callee: Any) -> None:
        name, role = callee.__name__, self.roles.get(frame.f_code)
        if name in _INPUT_OUTPUT or (role == "user" and name in ("put", "warn")):
            what = f"calls {name}(), which compiled code would skip"
            self._report(what, user_line(frame), "Return what you need, and do that outside.")
        elif role == "minigrad" and callee is vars and frame.f_code.co_name != "__setattr__":
            owner = frame.f_locals.get("self")
            self.searched[id(owner)] = owner
        elif role != "user":
            return
        elif isinstance(getattr(callee, "__self__", None), random.Random):
            self._report("draws from Python's random", user_line(frame), RANDOM_ADVICE)
        elif name == "urandom":
            self._report("asks the system for random numbers", user_line(frame), RANDOM_ADVICE)
        elif callee.__module__ == "time" or name in ("now", "today"):
            self._report("uses the clock", user_line(frame), "Read it outside, and pass it in.")

    def _report(self, what: str, line: Line, advice: str) -> None:
        self.problem = self.problem or problem(what, line, advice)


def _numpy_random_state() -> Any:
    module = sys.modules.get("numpy.random")
    if module is None:
        return None
    _, words, *rest = module.get_state()
    return words.tobytes(), rest
