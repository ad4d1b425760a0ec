"""Writes the Python function through which a variant is called.

A small step takes well under a microsecond, so the checks around it are what there is to save.
They are written out in a straight line: no loop, and no call that can be avoided.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from minigrad.compiler.guards import Guards, Scope, is_value
from minigrad.compiler.loans import LOCK, ledger
from minigrad.compiler.trace import Result, is_array
from minigrad.compiler.variant import Variant
from minigrad.graph import NO_PARAMS, Node, Op, clock, is_recording, leaf, mode
from minigrad.tensor import Tensor
from minigrad.transforms.trees import unflatten

MISS = object()  # this variant does not fit the call, and has changed nothing

Entry = Callable[[Sequence[Any]], Any]

_TEMPLATE = """
def entry(arguments):
    try:
        [{arguments}] = arguments
        recording, tapes, _ = get_mode()
        if tapes or recording is not {recording} or not ({conditions}):
            return MISS
    except Exception:
        return MISS
    with LOCK:
        try:
            {copies}
        except (TypeError, LookupError):
            return MISS
        if ledger.undisturbed is token and not variant.round.is_over:
            if run():
                return MISS
        elif not variant.run_with_bookkeeping():
            return MISS
        return {result}
"""


def write_entry(variant: Variant, guards: Guards, examples: Sequence[Any]) -> Entry:
    """A function of the flat arguments, which returns the call's result, or MISS."""
    trace = variant.trace
    scope = Scope(
        MISS=MISS, LOCK=LOCK, ledger=ledger, get_mode=mode.get, variant=variant,
        token=variant.token, run=variant.executable.run,
    )  # fmt: skip
    conditions, copies = [], ["pass"]
    for position in range(len(examples)):
        condition, copy = _argument(scope, variant, examples, position)
        conditions.append(condition)
        copies += [copy] if copy else []
    for var, (settings, key, index) in trace.settings.items():
        item = "" if index is None else f"[{index}]"
        value = f"{scope.name(settings)}[{scope.name(key)}]{item}"
        copies.append(f"{_cell(scope, variant.buffers[var])} = {value}")
    conditions += guards.conditions(scope, live_settings(trace.settings.values()))

    arrays = iter(variant.executable.results)
    trained = tuple(state.tensor for state in trace.states if state.required_grad)
    results = [_result(scope, result, arrays, trained) for result in trace.results]
    if trace.structure is None:
        result = results[0]
    else:
        result = f"{scope.name(partial(unflatten, trace.structure))}([{', '.join(results)}])"
    source = _TEMPLATE.format(
        arguments=", ".join(f"a{position}" for position in range(len(examples))),
        recording=is_recording(),
        conditions=" and ".join(conditions) or "True",
        copies="; ".join(copies),
        result=result,
    )
    return scope.define(source, "entry")


def live_settings(settings: Any) -> set[tuple[int, str]]:
    """The items that are read anew at every call, and so need no guard."""
    return {(id(holder), key) for holder, key, _ in settings}


def _cell(scope: Scope, buffer: np.ndarray) -> str:
    return f"{scope.name(buffer.reshape(1).data)}[0]"  # a memoryview is quicker to write to


def _argument(
    scope: Scope, variant: Variant, examples: Sequence[Any], position: int
) -> tuple[str, str]:
    """The condition on one argument, and the statement that copies it in."""
    name, example = f"a{position}", examples[position]
    var = variant.trace.arguments.get(position)
    if var is None:
        scope[known := f"known{position}"] = example
        equal = f" or same_value({name}, {known})" if is_value(example) else ""
        return f"({name} is {known}{equal})", ""
    buffer = variant.buffers[var]
    if type(example) is float:
        return f"type({name}) is float", f"{_cell(scope, buffer)} = {name}"
    if is_array(example):
        value, kind = name, f"type({name}) is {scope.name(type(example))}"
    elif (first := [x is example for x in examples].index(True)) < position:
        return f"{name} is a{first}", ""
    else:
        value, kind = (
            f"{name}._value",
            f"{name}.__class__ is {scope.name(Tensor)} and not {name}._requires_grad",
        )
        if written := {id(state.tensor) for state in variant.trace.states if state.new_value}:
            kind += f" and id({name}) not in {scope.name(written)}"
    fits = f"{value}.shape == {var.shape} and {value}.dtype == {scope.name(var.dtype)}"
    return f"{kind} and {fits}", f"{scope.name(buffer)}[...] = {value}"


def _result(scope: Scope, result: Result, arrays: Any, trained: tuple[Node, ...]) -> str:
    def copy_of(var: Any, kind: str = "tensor") -> str:
        array = scope.name(next(arrays))
        if var.constant is not None and not var.shape and kind == "tensor":
            return scope.name(var.dtype.type(var.constant))
        if kind == "number":
            return f"{array}.item()"
        return f"{array}.copy()" if var.shape or kind == "array" else f"{array}[()]"

    if result.kind == "fixed":
        return scope.name(result.fixed)
    if result.kind == "argument":
        return f"a{result.fixed}"
    if result.kind not in ("tensor", "graph"):
        return copy_of(result.value, result.kind)
    value = copy_of(result.value)
    gradient = copy_of(result.gradient) if result.gradient else "None"
    if result.kind == "tensor" or not trained:
        return f"{scope.name(_leaf_result)}({value}, {bool(result.fixed)})"
    op = Op("jit", _no_way_back, [_no_way_back] * len(trained))
    known = ", ".join(map(scope.name, (op, trained, [None] * len(trained))))
    return f"{scope.name(_graph_result)}({value}, {gradient}, {known})"


def _leaf_result(value: Any, requires_grad: bool) -> Tensor:
    tensor = leaf(value, requires_grad)
    tensor._cut = "jit"
    return tensor


def _graph_result(value: Any, gradient: Any, op: Op, operands: Any, saved: Any) -> Tensor:
    """A result that depends on parameters. It must never pass for a constant."""
    node = object.__new__(Tensor)
    node._value, node._grad, node._requires_grad = value, gradient, True
    node._op, node._operands, node._saved = op, operands, saved
    node._params, node._order, node._cut = NO_PARAMS, next(clock), "jit"
    node._name = node._scope = None
    node._receivers = range(len(operands))
    return node


def _no_way_back(*args: Any) -> Any:
    raise RuntimeError(
        "The backward pass reached the result of a jitted call, which keeps no graph. Call "
        "backward() or grad inside the jitted function, or use the plain function here."
    )
