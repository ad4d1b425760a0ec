"""Catches a hand-written loss that subtracts targets (N,) from predictions (N, 1)."""

from collections.abc import Callable, Mapping
from typing import Any

from minigrad.graph import Node, Op, Tape, Value, listening
from minigrad.tensor import Tensor


class _RefusesTables(Tape):
    def __init__(self, name: str, rows: int) -> None:
        self._name, self._rows = name, rows

    def record(
        self, node: Node, op: Op, operands: tuple[Value, ...], saved: Any, params: Mapping[str, Any]
    ) -> None:
        n, shapes = self._rows, {getattr(array, "shape", ()) for array in saved}
        if {(n, 1), (n,)} <= shapes and getattr(node._value, "shape", ()) == (n, n):
            raise ValueError(
                f"fit: in {self._name}, {op.name} meets shapes ({n}, 1) and ({n},), and pairs "
                "every prediction with every target. Pass y.reshape(-1, 1), or use "
                "prediction[:, 0]."
            )


def call_checked(name: str, score: Callable[..., Any], prediction: Any, target: Tensor) -> Any:
    """`score(prediction, target)`, unless it broadcasts the two into a table."""
    is_column = isinstance(prediction, Tensor) and prediction.shape == (target.size, 1)
    if not (is_column and target.ndim == 1 and target.size > 1):
        return score(prediction, target)
    with listening(_RefusesTables(name, target.size)):
        return score(prediction, target)
