"""A check on values, as an op. An `if` would not survive in a compiled or batched program."""

from typing import Any

import numpy as np

from minigrad.graph import Family
from minigrad.ops.registry import primitive


class LabelError(IndexError, ValueError):
    """A class label that is out of range: both a bad index and a bad value."""


def _require(holds: Any, values: Any, error: type[Exception], message: str) -> Any:
    """Raise `error` unless all of `holds` is true, with the first offender in the message."""
    if not np.logical_and.reduce(holds, None):
        holds, values = np.broadcast_arrays(holds, values)
        raise error(message.replace("{}", str(values[~holds][0])))
    return holds


require = primitive("require", _require, family=Family.ELEMENTWISE)
