"""The calls that lead up to compiling: one plain call, then traced calls until two agree.

Each of them is a real call, with the real result. The plain one shows what kind of results the
function gives, and lets it create what it creates only once, such as an optimizer's state.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from minigrad.compiler.capture import Capture
from minigrad.compiler.entry import live_settings
from minigrad.compiler.guards import Guard, Guards, line_of
from minigrad.compiler.observer import NO_LINE, RANDOM_ADVICE, JitError, Observer, problem
from minigrad.compiler.trace import Trace, as_plain_call_would, is_array, result_kind, stand_ins
from minigrad.graph import Node, listening
from minigrad.transforms.trees import Structure, flatten, paths, unflatten

_TRACES_KEPT = 4  # a step may meet its gradients in several situations, in turn


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    leaves: list[Any]  # of (args, kwargs)
    structure: Structure


class Attempt:
    """What is known about a function, for one kind of arguments and one state of its world."""

    def __init__(self, function: Callable[..., Any], raise_at_once: bool) -> None:
        self._function, self._raise_at_once = function, raise_at_once
        self._observer = Observer()
        self._traces: list[Trace] = []
        self._live: set[tuple[int, str]] = set()
        self._has_grown = False
        self.problem: JitError | None = None
        self.reason_to_stay_plain = ""
        self.agreed: Trace | None = None

    def begin(self, call: Call) -> Any:
        """The plain call."""
        arrays = [(x, x.tobytes()) for x in call.leaves if is_array(x)]
        with self._observer.watching():
            returned = self._function(*call.args, **call.kwargs)
        results, self._structure = flatten(returned)
        self._kinds = [result_kind(result) for result in results]
        self._look_around(call)
        # Only a trace tells which floats are settings that may change freely, such as a rate.
        floats = (g for g in self.guards.list if isinstance(g.expected, float | tuple))
        self.still_applies = self.guards.checker((id(g.holder), g.key) for g in floats)
        after, structure = flatten((call.args, call.kwargs))
        changed = structure != call.structure or list(map(id, after)) != list(map(id, call.leaves))
        if changed or any(x.tobytes() != before for x, before in arrays):
            self._report("changes an argument in place", NO_LINE, "Return the new value instead.")
        if None in self._kinds:
            found = type(results[self._kinds.index(None)]).__name__
            advice = "Return tensors, arrays and numbers, in tuples, lists or dicts."
            self._report(f"returns a {found}, which compiled code cannot build", NO_LINE, advice)
        return returned

    def trace(self, call: Call) -> Any:
        """A traced call. If an earlier one did the very same, it becomes `agreed`."""
        before = self._guards_now(call)
        capture = Capture(self._raise_at_once)
        passed = stand_ins(capture, call.leaves, _argument_names(self._function, call))
        args, kwargs = unflatten(call.structure, passed)
        with self._observer.watching(), listening(capture):
            returned = self._function(*args, **kwargs)

        changes = before.broken()
        self._live |= live_settings(capture.settings.values())
        self._look_around(call)
        self.still_applies = self.guards.checker(self._live)
        self.problem = capture.problem or self.problem
        self._report_changes(changes)
        results, structure = flatten(returned)
        if structure != self._structure:
            self.reason_to_stay_plain = "it returns different things from call to call"
            return returned
        # If new code ran, it may name things that were not watched during this call.
        if not (changes or self.problem) and len(before.list) == len(self.guards.list):
            self._compare(Trace(capture, passed, returned, self._kinds, self.guards))
        self.reason_to_stay_plain = capture.reason_to_stay_plain
        return unflatten(structure, map(as_plain_call_would, results, self._kinds))

    def _guards_now(self, call: Call) -> Guards:
        names = _argument_names(self._function, call)
        objects = [
            (name, x)
            for name, x in zip(names, call.leaves, strict=True)
            if not (is_array(x) or isinstance(x, Node))
        ]
        return Guards(self._observer, [("self", self._function), *objects])

    def _look_around(self, call: Call) -> None:
        self.guards = self._guards_now(call)
        self.problem = self._observer.problem or self.guards.problem

    def _report_changes(self, changes: list[Guard]) -> None:
        # A dict may gain entries once, as an optimizer's state does when momentum is switched on.
        only_grew = all(guard.by_content and type(guard.holder) is dict for guard in changes)
        if changes and (self._has_grown or not only_grew):
            guard = next((guard for guard in changes if not guard.by_content), changes[0])
            line = line_of(self._observer, guard.path)
            if guard.during_call_only:
                self._report(f"draws from its own generator, {guard.path}", line, RANDOM_ADVICE)
            else:
                self._report(
                    f"changes {guard.path}, and compiled code would stop doing that",
                    line,
                    "Return the value and store it outside, or keep it in a tensor that exists "
                    "beforehand and assign that: `state.data = new`.",
                )
        self._has_grown = bool(changes)

    def _compare(self, trace: Trace) -> None:
        for earlier in self._traces:
            if earlier.situation == trace.situation:
                line = trace.first_difference(earlier)
                if line is None:
                    self.agreed = trace
                else:
                    what = "computed with other constants or ops, although nothing in sight changed"
                    self._report(what, line, f"Pass what varies as an argument. {RANDOM_ADVICE}")
                return
        self._traces = [trace, *self._traces][:_TRACES_KEPT]

    def _report(self, what: str, line: tuple[str, int], advice: str) -> None:
        self.problem = self.problem or problem(what, line, advice)


def _argument_names(function: Callable[..., Any], call: Call) -> list[str]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    named = {**dict(zip(names, call.args, strict=False)), **call.kwargs}
    by_identity = {id(value): name for name, value in named.items()}
    fallbacks = paths(call.structure)
    return [
        by_identity.get(id(x), f"arguments{path}")
        for x, path in zip(call.leaves, fallbacks, strict=True)
    ]
