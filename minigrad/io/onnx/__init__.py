"""`export_onnx`: trace the model, and write each primitive as ONNX nodes.

tracing.py records the model, and free_batch.py makes one program of traces at several batch
sizes. operators.py, indexing.py and formulas.py translate its ops into the nodes of graph.py.
"""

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
    from minigrad.io.onnx.operators import as_onnx
    from minigrad.io.onnx.tracing import traced, traced_for_any_batch
    from minigrad.viz.borrowing import evaluating, keeping_random_stream

    examples = _examples(model, example_input)
    with evaluating(model), keeping_random_stream(), np.errstate(all="ignore"):
        program = (traced_for_any_batch if free_batch else traced)(model, examples)
    name = getattr(model, "__name__", type(model).__name__)
    write_atomically(path, as_onnx(program, name).SerializeToString())


def _examples(model: Any, given: Any) -> list[np.ndarray]:
    """Floats take the model's float type, as its first layer would make them."""
    arrays = [as_tensor(x).numpy() for x in (given if isinstance(given, tuple) else (given,))]
    parameters = model.parameters() if isinstance(model, Module) else []
    return [
        x.astype(parameters[0].dtype) if parameters and x.dtype.kind == "f" else x for x in arrays
    ]
