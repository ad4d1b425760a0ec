"""The table that `model.summary(x)` gives."""

from __future__ import annotations

import copy
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from minigrad.graph import no_grad
from minigrad.nn.parameter import Parameter


class Row(NamedTuple):
    name: str
    layer: str
    output_shape: tuple[int, ...] | None
    parameters: int


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, or read its `rows` and totals."""

    rows: list[Row]
    parameters: int
    trainable: int

    def __repr__(self) -> str:
        table = [("Name", "Layer", "Output shape", "Parameters")]
        for name, layer, shape, count in self.rows:
            table.append((name, layer, "" if shape is None else str(shape), f"{count:,}"))
        a, b, c, d = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [f"{w:<{a}}  {x:<{b}}  {y:<{c}}  {z:>{d}}" for w, x, y, z in table]
        total = f"{self.parameters:,} parameters, {self.trainable:,} of them trainable"
        return "\n".join([lines[0], "-" * len(lines[0]), *lines[1:], "-" * len(lines[0]), total])


def _output_shapes(model: Any, inputs: tuple[Any, ...]) -> dict[int, list[Any]]:
    """Run `model`, and note for each module, by its id, the shape that each call returned."""
    shapes = defaultdict(list)

    def noting(module: Any, forward: Any, *args: Any, **kwargs: Any) -> Any:
        first = result = forward(*args, **kwargs)
        while isinstance(first, tuple | list) and first:  # such as (outputs, state)
            first = first[0]
        shapes[id(module)].append(getattr(first, "shape", None))
        return result

    for _, module in model.named_modules():
        module.forward = partial(noting, module, module.forward)
    with no_grad():
        model(*inputs)
    return shapes


def summarise(model: Any, inputs: tuple[Any, ...]) -> Summary:
    shapes: dict[int, list[Any]] = {}
    if inputs:
        model = copy.deepcopy(model).eval()  # so that neither running means nor dropout move
        shapes = _output_shapes(model, inputs)
    rows = []
    counted: set[Parameter] = set()  # a tied parameter counts where it first stands
    for name, module in model.named_modules(remove_duplicate=False):
        own = {m for _, m in module._members() if isinstance(m, Parameter)} - counted
        counted |= own
        calls = shapes.get(id(module)) or [None]
        shape = calls.pop(0) if len(calls) > 1 else calls[0]  # a module may stand in many places
        if own or not module.named_children():
            layer = f"{type(module).__name__}({module.extra_repr()})"
            rows.append(Row(name, layer, shape, sum(p.size for p in own)))
    trainable = sum(p.size for p in counted if p.requires_grad)
    return Summary(rows, sum(p.size for p in counted), trainable)
