"""The calls that lead up to compiling: one plain call, then traced calls until two agree.

Each of them is a real call, with the real result. The plain one shows what kind of results the
function gives, and lets it create what it creates only once, such as an optimizer's state.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minigrad.compiler.arguments import Call, is_array
from minigrad.compiler.capture import Capture
from minigrad.compiler.guards import Guard, Item, broken, checker, on_entry
from minigrad.compiler.observer import Observer
from minigrad.compiler.problems import NO_LINE, RANDOM_ADVICE, JitError, Line, problem
from minigrad.compiler.surroundings import Surroundings
from minigrad.compiler.trace import Trace, as_plain_call_would, result_kind
from minigrad.graph import Node, listening
from minigrad.transforms.trees import flatten, unflatten

_TRACES_KEPT = 4  # a step may meet its gradients in several situations, in turn


class Attempt:
    """What is known about a function, for one kind of arguments and one state of its world."""

    guards: list[Guard]  # what must hold for this knowledge to apply
    still_applies: Callable[[], bool]

    def __init__(self, function: Callable[..., Any], raise_at_once: bool) -> None:
        self._function, self._raise_at_once = function, raise_at_once
        self._observer = Observer()
        self._traces: list[Trace] = []
        self._has_grown = False
        self.problem: JitError | None = None
        self.reason_to_stay_plain = ""
        self.traces_made = 0
        self.agreed: Trace | None = None

    def begin(self, call: Call) -> Any:
        """The plain call. What it does only this once, such as printing, is no problem."""
        arrays = [(x, x.tobytes()) for x in call.leaves if is_array(x)]
        with self._observer.watching():
            returned = self._function(*call.args, **call.kwargs)
        results, self._structure = flatten(returned)
        self._kinds = [result_kind(result) for result in results]
        # Only a trace tells which floats are settings that may change freely, such as a rate.
        found = self._surroundings(call)
        self._kept = [x for x in call.leaves if _is_object(x)]  # the signature holds their ids
        self._adopt(found, {g.item for g in found.guards if isinstance(g.expected, float | tuple)})
        after, structure = flatten((call.args, call.kwargs))
        changed = structure != call.structure or list(map(id, after)) != list(map(id, call.leaves))
        if changed or any(x.tobytes() != before for x, before in arrays):
            self._report("changes an argument in place", NO_LINE, "Return the new value instead.")
        if None in self._kinds:
            kind = type(results[self._kinds.index(None)]).__name__
            advice = "Return tensors, arrays and numbers, in tuples, lists or dicts."
            self._report(f"returns a {kind}, which compiled code cannot build", NO_LINE, advice)
        has_stand_ins = any(is_array(x) or type(x) is float for x in call.leaves)
        if has_stand_ins and self._observer.tests_types:
            self.reason_to_stay_plain = "it may ask for the type of an array or a float argument"
        return returned

    def trace(self, call: Call) -> Any:
        """A traced call. If an earlier one did the very same, it becomes `agreed`."""
        observer, before = self._observer, self._surroundings(call)
        capture = Capture(self._raise_at_once)
        passed = capture.stand_ins(call, call.names(self._function))
        args, kwargs = unflatten(call.structure, passed)
        try:
            with observer.watching(), listening(capture):
                returned = self._function(*args, **kwargs)
                for seen in (*passed, *flatten(returned)[0]):  # the caller still holds these
                    if isinstance(seen, Node):
                        capture.var(seen)
        except (TypeError, AttributeError) as error:
            error.add_note("jit was tracing this call, with arrays and floats passed as Tensors.")
            raise
        self.traces_made += 1

        # A setting is read anew at every call, unless the user's code may take it from its dict.
        live = {item for item in capture.setting_items if item[1] not in observer.named["text"]}
        changes = [guard for guard in broken(before.guards) if guard.item not in live]
        found = self._surroundings(call)
        self._adopt(found, live)
        self.problem = capture.problem or observer.problem or self.problem
        self._report_changes(changes)
        results, structure = flatten(returned)
        if structure != self._structure:
            self.reason_to_stay_plain = "it returns different things from call to call"
            return returned
        # If new code ran, it may name things that were not watched during this call.
        if not (changes or self.problem) and len(before.guards) == len(found.guards):
            trace = Trace(capture, passed, returned, self._kinds, found.tensors)
            self.reason_to_stay_plain = capture.reason_to_stay_plain
            if observer.caught_an_error:
                self.reason_to_stay_plain = "it catches the error of an op"
            if not self.reason_to_stay_plain:
                self._compare(trace)
        return unflatten(structure, map(as_plain_call_would, results, self._kinds))

    def _surroundings(self, call: Call) -> Surroundings:
        pairs = zip(call.names(self._function), call.leaves, strict=True)
        objects = [(name, x) for name, x in pairs if _is_object(x)]
        return Surroundings(self._observer, [("self", self._function), *objects])

    def _adopt(self, found: Surroundings, ignored: set[Item]) -> None:
        self.guards, self.problem = on_entry(found.guards, ignored), found.problem
        self.still_applies = checker(self.guards)

    def _report_changes(self, changes: list[Guard]) -> None:
        # A dict may gain entries once, as an optimizer's state does when momentum is switched on.
        only_grew = all(guard.by_content and type(guard.holder) is dict for guard in changes)
        if changes and (self._has_grown or not only_grew):
            guard = next((guard for guard in changes if not guard.by_content), changes[0])
            what = f"changes {guard.path}, and compiled code would stop doing that"
            advice = (
                "Do it outside the function. A tensor that exists beforehand may be assigned "
                "inside, as `state.data = new`, and so may a setting, as `optimizer.lr = rate`."
            )
            if guard.during_call_only:
                what, advice = f"draws from its own generator, {guard.path}", RANDOM_ADVICE
            self._report(what, self._observer.line_naming(guard.path), advice)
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

    def _report(self, what: str, line: Line, advice: str) -> None:
        self.problem = self.problem or problem(what, line, advice)


def _is_object(argument: Any) -> bool:
    return not (is_array(argument) or isinstance(argument, Node))
