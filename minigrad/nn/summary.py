"""The table that `model.summary(x)` gives."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from minigrad.graph import Node, Op, Tape, listening, no_grad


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


class _LastShapes(Tape):
    """The shape of the last thing that each module computed."""

    def __init__(self) -> None:
        self.by_module: dict[int, tuple[int, ...]] = {}

    def record(
        self, node: Any, op: Op, operands: tuple[Node, ...], saved: Any, params: Mapping[str, Any]
    ) -> None:
        scope = node._scope
        while scope is not None:
            module, scope = scope
            self.by_module[id(module)] = node.shape


def summarise(model: Any, inputs: tuple[Any, ...]) -> Summary:
    shapes = _LastShapes()
    if inputs:
        # A copy in eval mode, so that neither running means nor the random stream move.
        model = copy.deepcopy(model).eval()
        with no_grad(), listening(shapes):
            model(*inputs)
    rows, shape = [], None
    for name, module in model.named_modules():
        children = [child for _, child in module.named_children()]
        inherited = {id(p) for child in children for p in child.parameters()}
        own = sum(p.size for p in module.parameters() if id(p) not in inherited)
        if own or not children:
            shape = shapes.by_module.get(id(module), shape)  # idle dropout passes its input on
            rows.append(Row(name, f"{type(module).__name__}({module.extra_repr()})", shape, own))
    parameters = model.parameters()
    trainable = sum(p.size for p in parameters if p.requires_grad)
    return Summary(rows, sum(p.size for p in parameters), trainable)
