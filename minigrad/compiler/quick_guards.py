"""Checks the commonest guards in native code: lengths, and the items of dicts and lists."""

from __future__ import annotations

from functools import cache

from minigrad.compiler.guards import Guard, Scope
from minigrad.compiler.native.builder import Builder, Function
from minigrad.compiler.native.machine import Call, NativeCalls

_FEWEST = 12  # for fewer, the foreign call costs more than it saves


def conditions(scope: Scope, guards: list[Guard]) -> list[str]:
    """Python conditions that together say whether all `guards` hold."""
    calls = [_call(guard) for guard in guards]
    quick = [guard.condition(scope) for guard, call in zip(guards, calls, strict=True) if call]
    others = [guard.condition(scope) for guard, call in zip(guards, calls, strict=True) if not call]
    if len(quick) < _FEWEST:
        return quick + others
    native = NativeCalls([call for call in calls if call])
    scope.name((native, guards))  # keeps alive what the table points to
    # Native code compares identities. A number may have been replaced by an equal one.
    return [f"(not {scope.name(native.run)}() or {' and '.join(quick)})", *others]


def _call(guard: Guard) -> Call | None:
    holder, kind = id(guard.holder), type(guard.holder)
    if guard.reader == "len({0})" and kind in (dict, list):
        function = "PyDict_Size" if kind is dict else "PyList_Size"
        return _gives(function, "i64", "ptr"), [holder, guard.expected]
    if guard.reader == "{0}[{1}]" and kind is dict:
        arguments = [holder, id(guard.key), id(guard.expected)]
        return _gives("PyDict_GetItemWithError", "ptr", "ptr", "ptr"), arguments
    if guard.reader == "{0}[{1}]" and kind is list:  # its length has just been checked
        return _gives("PyList_GetItem", "ptr", "ptr", "i64"), [
            holder,
            guard.key,
            id(guard.expected),
        ]
    return None


@cache
def _gives(function: str, result: str, *types: str) -> Function:
    """Calls Python's C API, and fails unless the result is its last argument."""
    code = Builder()
    arguments = [f"{kind} {code.argument(position, kind)}" for position, kind in enumerate(types)]
    found = code.ref(code.call(function, result, arguments))
    code.return_unless(
        code.ref(f"icmp eq {result} {found}, {code.argument(len(types), result)}"), "1"
    )
    return code.finish()
