"""`export_onnx`: trace the model, and write each primitive as ONNX nodes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

from minigrad import ops
from minigrad.graph import Node, Op, Value
from minigrad.io.files import FilePath, checked_path, write_atomically
from minigrad.io.onnx.formulas import FORMULAS
from minigrad.io.onnx.free_batch import (
    NeedsFixedBatch,
    batch_range,
    batch_size,
    for_any_batch,
    outline,
)
from minigrad.nn.module import Module
from minigrad.ops.random import generator
from minigrad.program import Instruction, Program, Recorder, Var, expand, trace, without_dead_code
from minigrad.tensor import Tensor, as_tensor

_PROBED_SIZES = (2, 3, 67)  # two fix a line, and the third tests it


def export_onnx(
    path: FilePath, model: Callable[..., Any], example_input: Any, free_batch: bool = True
) -> None:
    """Write what `model` computes in eval mode as an ONNX file.

    `example_input` is a batch, or a tuple of batches for a model with several inputs. Its first
    axis is left free in the file, unless `free_batch` is False. The file's inputs and outputs
    are named "input" and "output", or "input_0", "input_1" and so on.
    """
    path = checked_path("export_onnx", path)
    if find_spec("onnx") is None:
        raise ModuleNotFoundError("export_onnx needs the onnx package: pip install onnx")
    examples = _examples(model, example_input)
    with _as_in_evaluation(model):
        program = _for_any_batch(model, examples) if free_batch else _traced(model, examples)
    name = getattr(model, "__name__", type(model).__name__)
    write_atomically(path, _as_onnx(program, name).SerializeToString())


def _examples(model: Any, given: Any) -> list[np.ndarray]:
    """Floats take the model's float type, as its first layer would make them."""
    arrays = [as_tensor(x).numpy() for x in (given if isinstance(given, tuple) else (given,))]
    parameters = model.parameters() if isinstance(model, Module) else []
    return [
        x.astype(parameters[0].dtype) if parameters and x.dtype.kind == "f" else x for x in arrays
    ]


@contextmanager
def _as_in_evaluation(model: Any) -> Iterator[None]:
    """Exporting changes neither the model's mode nor the random stream."""
    modules = [module for _, module in model.named_modules()] if isinstance(model, Module) else []
    in_training = [module for module in modules if module.training]
    random_state = generator().bit_generator.state
    for module in in_training:
        module.training = False
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        generator().bit_generator.state = random_state
        for module in in_training:
            module.training = True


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


def _traced(model: Any, examples: list[np.ndarray]) -> Program:
    from minigrad.io.onnx.operators import kept_whole

    program = trace(lambda *xs: _tensors(model(*xs)), *examples, recorder=_ExportRecorder(model))
    program = without_dead_code(program, keep_effects=False)
    program = expand(program, keep=kept_whole(program))
    formulas = {ops.REGISTRY[name]: Op(name, f, composite=True) for name, f in FORMULAS.items()}
    steps = [
        Instruction(formulas.get(step.op, step.op), step.operands, step.params, step.out)
        for step in program.instructions
    ]
    return expand(Program(program.inputs, steps, program.outputs), keep=ops.REGISTRY.values())


def _for_any_batch(model: Any, examples: list[np.ndarray]) -> Program:
    lengths = {len(x) if x.ndim else 0 for x in examples}
    if len(lengths) > 1 or 0 in lengths:
        shapes = " and ".join(str(x.shape) for x in examples)
        raise NeedsFixedBatch(f"the examples, of shape {shapes}, share no first axis")
    (own_size,) = lengths
    traces = {own_size: _traced(model, examples)}
    for size in sorted({1, *_PROBED_SIZES} - {own_size}):
        try:
            traces[size] = _traced(model, [x[np.arange(size) % own_size] for x in examples])
        except (ValueError, IndexError) as error:
            if size > 1:
                raise NeedsFixedBatch(
                    f"it fails on {size} rows ({error}). If the example is one sample, pass x[None]"
                ) from error
    outlines = [outline(program) for program in traces.values()]
    if any(other != outlines[0] for other in outlines):
        raise NeedsFixedBatch("it runs other ops at other sizes, as a loop over the rows does")
    return for_any_batch(traces)


def _as_onnx(program: Program, name: str) -> Any:
    import onnx

    from minigrad.io.onnx.graph import OnnxGraph
    from minigrad.io.onnx.operators import LOWERINGS

    graph = OnnxGraph(program)
    for step in program.instructions:
        op, graph.layer = step.op, step.out.name or ""
        is_ours = ops.REGISTRY.get(op.name) is op or op in (batch_size, batch_range)
        if not is_ours or op.name not in LOWERINGS:
            raise ValueError(
                f"The op {op.name!r}{graph.layer and f' in layer {graph.layer}'} cannot be "
                "exported: ONNX has no operator for it. Write it with other functions, or export "
                "the part of the model that comes before it."
            )
        graph.names[step.out] = LOWERINGS[op.name](graph, step.out, *step.operands, **step.params)
    model = graph.model(name)
    onnx.checker.check_model(model, full_check=True)
    return model
