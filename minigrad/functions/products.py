"""Products of vectors, matrices and stacks of them."""

from typing import Any

import numpy as np

from minigrad import ops
from minigrad.functions.arguments import answers_for
from minigrad.graph import apply
from minigrad.tensor import Tensor


@answers_for(np.matmul)
def matmul(a: Any, b: Any) -> Tensor:
    """The matrix product, `a @ b`."""
    return apply(ops.matmul, (a, b))
