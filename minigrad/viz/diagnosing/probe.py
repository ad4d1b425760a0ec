"""Runs a model forwards and backwards for `diagnose`, notes all that happens, and undoes it."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from minigrad import leaves
from minigrad.backward import Edge, backpropagate
from minigrad.graph import Node, Op, Tape, listening, recording, topological_order, value_of
from minigrad.nn import Module
from minigrad.ops import Patches
from minigrad.tensor import Tensor, seed_for
from minigrad.viz.borrowing import keeping_random_stream

Line = tuple[str, int] | None  # the user's file and line; None inside minigrad's own layers


@dataclass(frozen=True, eq=False)
class Event:
    """One op of the forward pass."""

    node: Any
    op: Op
    operands: tuple[Any, ...]
    saved: Any
    line: Line
    in_loss: bool


class Probe(Tape):
    """One pass each way. No `.grad` changes."""

    def __init__(self, model: Module, x: Any, y: Any, loss: Callable[..., Any]) -> None:
        self.model = model
        self.x, self.y = (None if data is None else _leaf(data) for data in (x, y))
        if self.x is not None and not self.x.size:
            raise ValueError("diagnose: x holds no samples. Pass a batch of the training data.")
        self.events: dict[Node, Event] = {}
        self.reads: list[tuple[Node, str, Line]] = []
        self.gradients: dict[Node, Any] = {}
        self.spoiled_at: dict[Node, Edge] = {}  # where a node's NaN or infinite gradient began
        self._paths = {id(module): path for path, module in model.named_modules()}
        self._in_loss = False
        self._assigned: dict[Node, Any] = {}

        with self._leaving_no_trace(), np.errstate(all="ignore"), recording(True), listening(self):
            self.prediction = model(self.x)
            self._in_loss = True
            self.loss = loss(self.prediction, self.y)
        if not isinstance(self.loss, Tensor):
            raise TypeError(
                f"diagnose: the loss returned a {type(self.loss).__name__}, which has no graph. "
                "Compute it from the prediction itself, without .item() or .numpy()."
            )
        if self.loss.requires_grad:
            seeds = {self.loss: value_of(seed_for(self.loss))}
            order = topological_order([self.loss])
            self.gradients = backpropagate(order, seeds, observe=self._watch)  # type: ignore[arg-type]

    def record(self, node: Node, op: Op, operands: Any, saved: Any, params: Any) -> None:
        self.events[node] = Event(
            node, op, operands, saved, _users_line(sys._getframe()), self._in_loss
        )

    def read(self, node: Node, how: str) -> None:
        self.reads.append((node, how, _users_line(sys._getframe())))

    def assign(self, leaf: Node, source: Node) -> None:
        self._assigned.setdefault(leaf, leaf._value)

    def _watch(self, edge: Edge) -> None:
        passed_on = edge.gradient if isinstance(edge.contribution, Patches) else edge.contribution
        if not np.isfinite(passed_on).all():
            receiver = edge.node._operands[edge.position]
            self.spoiled_at.setdefault(receiver, self.spoiled_at.get(edge.node, edge))

    @contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        """Put back running means, attributes such as a recurrent state, and the random stream."""
        tables: list[Any] = [vars(module) for _, module in self.model.named_modules()]
        inside = [
            value for table in tables for value in table.values() if type(value) in (list, dict)
        ]
        containers = [(container, container.copy()) for container in tables + inside]
        try:
            with keeping_random_stream():
                yield
        finally:
            for leaf, value in self._assigned.items():
                leaves.assign(leaf, value)
            for container, earlier in containers:
                container.clear()
                (container.extend if type(container) is list else container.update)(earlier)

    def layer_of(self, node: Any) -> str:
        """The name of the innermost layer that made `node`; "" outside any."""
        scope = getattr(node, "_scope", None)
        while scope is not None and id(scope[0]) not in self._paths:
            scope = scope[1]
        return self._paths[id(scope[0])] if scope else ""

    def place(self, event: Event) -> str:
        """Such as "layer 0, model.py:12: h = x.log()"."""
        layer = self.layer_of(event.node)
        part = "the loss" if event.in_loss else f"layer {layer}" if layer else "the model"
        return ", ".join(filter(None, [part, quoted(event.line)]))


def quoted(line: Line) -> str:
    if line is None:
        return ""
    source = linecache.getline(*line).strip()
    return f"{Path(line[0]).name}:{line[1]}" + (source and f": {source:.100}")


def _users_line(frame: Any) -> Line:
    """The innermost line outside the libraries, from `frame` up to the probe."""
    while frame and frame.f_code is not Probe.__init__.__code__:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("minigrad", "numpy"):
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return None


def line_that_raised(error: BaseException) -> Line:
    *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
    return _users_line(innermost)


def _leaf(data: Any) -> Tensor:
    return Tensor(data.detach() if isinstance(data, Tensor) else data)
