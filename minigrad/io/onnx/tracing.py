"""Traces a model into a program of the ops that ONNX can hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from minigrad import ops
from minigrad.graph import Node, Op, Value
from minigrad.io.onnx.formulas import FORMULAS
from minigrad.io.onnx.free_batch import (
    NeedsFixedBatch,
    for_any_batch,
    outline,
)
from minigrad.io.onnx.operators import kept_whole
from minigrad.nn.module import Module
from minigrad.program import Instruction, Program, Recorder, Var, expand, trace, without_dead_code
from minigrad.tensor import Tensor

_PROBED_SIZES = (2, 3, 67)  # two fix a line, and the third tests it


class _ExportRecorder(Recorder):
    """Names parameters and results as the model does, and refuses what a file cannot hold."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        named = (
            [*model.named_modules(), *model.named_state().items()]
            if isinstance(model, Module)
            else []
        )
        self._paths = {id(member): name for name, member in reversed(named)}

    def meet(self, node: Any) -> Var:
        var = super().meet(node)
        var.name = self._paths.get(id(node), var.name)
        return var

    def record(
        self, node: Node, op: Op, operands: tuple[Value, ...], saved: Any, params: Mapping[str, Any]
    ) -> None:
        super().record(node, op, operands, saved, params)
        self.instructions[-1].out.name = node._scope and self._paths.get(id(node._scope[0]))

    def read(self, node: Node, how: str) -> None:
        var = self.known_var(node)
        if var is not None and var.constant is None:
            raise ValueError(
                f"The model takes a computed value into Python ({how}), so the file would hold "
                "only the example's outcome. Compute with tensors, and choose with mg.where."
            )

    def assign(self, leaf: Node, source: Node) -> None:
        if id(leaf) in self._paths:
            raise ValueError(
                f"The model assigns to {self._paths[id(leaf)]}, but an ONNX file keeps no state. "
                "Assign only in training, or take the state as an input and return it."
            )
        super().assign(leaf, source)


def _tensors(result: Any) -> list[Tensor]:
    if isinstance(result, tuple | list | dict):
        parts = result.values() if isinstance(result, dict) else result
        return [tensor for part in parts if part is not None for tensor in _tensors(part)]
    if not isinstance(result, Tensor):
        raise TypeError(f"A model must return Tensors to be exported, not {result!r:.60}.")
    return [result]


def traced(model: Any, examples: list[np.ndarray]) -> Program:
    program = trace(lambda *xs: _tensors(model(*xs)), *examples, recorder=_ExportRecorder(model))
    program = without_dead_code(program, keep_effects=False)
    program = expand(program, keep=kept_whole(program))
    formulas = {ops.REGISTRY[name]: Op(name, f, composite=True) for name, f in FORMULAS.items()}
    steps = [
        Instruction(formulas.get(step.op, step.op), step.operands, step.params, step.out)
        for step in program.instructions
    ]
    return expand(Program(program.inputs, steps, program.outputs), keep=ops.REGISTRY.values())


def traced_for_any_batch(model: Any, examples: list[np.ndarray]) -> Program:
    lengths = {len(x) if x.ndim else 0 for x in examples}
    if len(lengths) > 1 or 0 in lengths:
        shapes = " and ".join(str(x.shape) for x in examples)
        raise NeedsFixedBatch(f"the examples, of shape {shapes}, share no first axis")
    (own_size,) = lengths
    traces = {own_size: traced(model, examples)}
    for size in sorted({1, *_PROBED_SIZES} - {own_size}):
        try:
            traces[size] = traced(model, [x[np.arange(size) % own_size] for x in examples])
        except (ValueError, IndexError) as error:
            if size > 1:
                raise NeedsFixedBatch(
                    f"it fails on {size} rows ({error}). If the example is one sample, pass x[None]"
                ) from error
    outlines = [outline(program) for program in traces.values()]
    if any(other != outlines[0] for other in outlines):
        raise NeedsFixedBatch("it runs other ops at other sizes, as a loop over the rows does")
    return for_any_batch(traces)
