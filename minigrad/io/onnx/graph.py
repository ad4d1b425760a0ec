"""An ONNX graph under construction."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from minigrad.io.onnx.free_batch import Irregular, Length, NeedsFixedBatch
from minigrad.program import Program, Var

OPSET, IR_VERSION = 18, 8


class OnnxGraph:
    """Values are known by their names. `g.Add(a, b)` adds a node, and gives its result's name."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.made_by = {step.out: step.op for step in program.instructions}
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self.layer = ""  # goes into the names of new nodes
        self.names = dict(zip(program.inputs, _numbered("input", program.inputs), strict=True))
        self._output_names = _numbered("output", program.outputs)
        self._taken = {*self.names.values(), *self._output_names}
        self._known: dict[Any, str] = {}
        self._counter = itertools.count()

    def __getattr__(self, op_type: str) -> Any:
        return lambda *inputs, **attributes: self.node(op_type, *inputs, **attributes)[0]

    def node(self, op_type: str, *inputs: str, results: int = 1, **attributes: Any) -> list[str]:
        if any(isinstance(value, Length | Irregular) for value in attributes.values()):
            raise NeedsFixedBatch(f"a setting of its {op_type} depends on it")
        outputs = [self._fresh(f"{self.layer}/{op_type}".lstrip("/")) for _ in range(results)]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, outputs[0], **attributes))
        return outputs

    def _fresh(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            name = f"{wish}_{next(self._counter)}"
        self._taken.add(name)
        return name

    def constant(self, value: Any, dtype: Any, name: str | None = None) -> str:
        array = np.asarray(value).astype(dtype, copy=False)
        is_shared = name is None and array.size <= 16
        key = (array.dtype, array.shape, array.tobytes()) if is_shared else object()
        if key not in self._known:
            self._known[key] = self._fresh(name or "constant")
            self.initializers.append(numpy_helper.from_array(array, self._known[key]))
        return self._known[key]

    def value(self, var: Var, dtype: Any = None) -> str:
        """The name of `var`, converted to `dtype` if one is given."""
        dtype = var.dtype if dtype is None else np.dtype(dtype)
        if var.constant is None:
            return self.cast(self.names[var], var.dtype, dtype)
        if (var, dtype) not in self._known:
            self._known[var, dtype] = self.constant(var.constant, dtype, var.name)
        return self._known[var, dtype]

    def cast(self, name: str, old: Any, new: Any) -> str:
        return name if np.dtype(old) == new else self.Cast(name, to=element_type(new))

    def ints(self, numbers: Iterable[Any]) -> str:
        """A vector of int64, from numbers and `Length`s."""
        numbers = tuple(numbers)
        if any(isinstance(n, Irregular) for n in numbers):
            raise NeedsFixedBatch("a length in it does not grow evenly with the batch")
        if not any(isinstance(n, Length) for n in numbers):
            return self.constant(numbers, np.int64)
        if numbers not in self._known:
            lengths = [n if isinstance(n, Length) else Length(0, n) for n in numbers]
            batch = self.Shape(self.names[self.program.inputs[0]], end=1)
            scaled = self.Mul(batch, self.ints(length.slope for length in lengths))
            self._known[numbers] = self.Add(scaled, self.ints(length.offset for length in lengths))
        return self._known[numbers]

    def scalar(self, number: Any) -> str:
        return self.Squeeze(self.ints([number]))

    def reshaped(self, name: str, shape: tuple[Any, ...]) -> str:
        if sum(not isinstance(n, int) for n in shape) == 1 and 0 not in shape:
            shape = tuple(n if isinstance(n, int) else -1 for n in shape)
        return self.Reshape(name, self.ints(shape), **({"allowzero": 1} if 0 in shape else {}))

    def model(self, name: str) -> Any:
        outputs = dict(zip(self._output_names, self.program.outputs, strict=True))
        for output, var in outputs.items():
            self.nodes.append(helper.make_node("Identity", [self.value(var)], [output], output))
        graph = helper.make_graph(
            self.nodes,
            name,
            [_declared(self.names[var], var) for var in self.program.inputs],
            [_declared(output, var) for output, var in outputs.items()],
            self.initializers,
        )
        return helper.make_model(
            graph,
            producer_name="minigrad",
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _numbered(stem: str, items: list[Var]) -> list[str]:
    return [stem] if len(items) == 1 else [f"{stem}_{i}" for i in range(len(items))]


def _declared(name: str, var: Var) -> Any:
    lengths: Any = var.shape
    shape = [n if isinstance(n, int) else "batch" if n == Length(1, 0) else None for n in lengths]
    return helper.make_tensor_value_info(name, element_type(var.dtype), shape)
