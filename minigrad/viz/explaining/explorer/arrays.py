"""Packs arrays into the page, within a budget of bytes."""

import base64
import math
from typing import Any

import numpy as np

BUDGET = 1_300_000
_LEAST = 512  # bytes of each array, however many there are


class ArrayStore:
    """Each array is stored once, as a matrix. Of one that does not fit, the top left corner is."""

    def __init__(self) -> None:
        self._places: dict[Any, int] = {}
        self._matrices: list[np.ndarray] = []
        self._important: set[int] = set()

    def add(self, value: Any, is_important: bool) -> int:
        """The array's place in `as_json()`."""
        array = np.asarray(value)
        matrix = array.reshape(math.prod(array.shape[:-1]), array.shape[-1] if array.ndim else 1)
        key = matrix.ctypes.data, matrix.shape, matrix.strides, matrix.dtype
        if key not in self._places:
            self._places[key] = len(self._matrices)
            self._matrices.append(matrix)
        if is_important:
            self._important.add(self._places[key])
        return self._places[key]

    def as_json(self) -> list[dict[str, Any]]:
        def turn(place: int) -> tuple[bool, int]:
            return place not in self._important, self._matrices[place].size

        # Small arrays go first, and leave to the large ones what they do not need of their share.
        packed, left = {}, BUDGET
        waiting = sorted(range(len(self._matrices)), key=turn)
        for done, place in enumerate(waiting):
            rivals = len(self._important if place in self._important else waiting) - done
            packed[place] = _packed(self._matrices[place], max(left // rivals, _LEAST))
            left -= len(packed[place]["bytes"]) * 3 // 4
        return [packed[place] for place in sorted(packed)]


def _packed(matrix: np.ndarray, room: int) -> dict[str, Any]:
    dtype = np.dtype("<f8" if matrix.itemsize >= 8 or matrix.dtype.kind == "i" else "<f4")
    count = room // dtype.itemsize
    columns = min(matrix.shape[1], max(math.isqrt(count), count // max(1, len(matrix))))
    corner = matrix[: count // max(1, columns), :columns]
    return {
        "rows": len(corner),
        "columns": columns,
        "isWhole": corner.size == matrix.size,
        "isDouble": dtype.itemsize == 8,
        "bytes": base64.b64encode(corner.astype(dtype).tobytes()).decode(),
    }
