"""Where values cross between Tensors and NumPy, and the checks at that border."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.graph import Node, Value, is_recording, read
from minigrad.leaves import FRESH
from minigrad.ops.arithmetic import real_dtype
from minigrad.release import is_released

# NumPy's function -> ours, for `np.sin(tensor)`. The `functions` package fills it.
NUMPY_FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def copy_in(data: Any, dtype: Any) -> Any:
    """A private copy of `data`. With no axes it is a NumPy scalar, whose arithmetic is faster."""
    if type(data) is float and dtype is None:
        return np.float64(data)
    if type(data) is np.ndarray and dtype is None and data.ndim and data.dtype.kind in "biuf":
        return data.astype(data.dtype.type)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"A Tensor needs numbers, in rows of equal length. NumPy says: {error}"
        ) from None
    if hasattr(data, "filled") and np.ma.is_masked(data):
        raise TypeError("A Tensor has no mask, and would use the hidden values: call .filled(0).")
    if array.dtype.kind == "O" and all(isinstance(x, int | float) for x in array.flat):
        array = array.astype(float)  # such as a table with both float and bool columns
    if array.dtype.kind not in "biuf":
        found = "complex numbers" if array.dtype.kind == "c" else f"{data!r:.60}"
        raise TypeError(f"A Tensor holds real numbers, not {found}. Convert the data to floats.")
    array = array.astype(array.dtype.type if dtype is None else real_dtype(dtype))
    return array if array.ndim else array[()]


def holds_tensors(items: list[Any] | tuple[Any, ...]) -> bool:
    """Whether there is a Tensor in these nested lists."""
    kinds = set(map(type, items))
    if any(issubclass(kind, Node) for kind in kinds):
        return True
    return not kinds.isdisjoint((list, tuple)) and any(
        holds_tensors(item) for item in items if type(item) in (list, tuple)
    )


def read_only(value: Any) -> np.ndarray:
    view = np.asarray(value).view()
    view.flags.writeable = False
    return view


def _awaits_gradient(node: Node) -> bool:
    if node._op is None:  # a gradient from before the latest step is that of other values
        return node._grad is None or node._grad_status is not FRESH
    return node._grad is None and not is_released(node)


def leave_graph(node: Node, how: str) -> Any:
    """The array of `node`, unless taking it would silently lose a gradient."""
    if node._requires_grad and is_recording() and _awaits_gradient(node):
        raise TypeError(
            f"{how} would take this tensor out of the graph, and its gradient would be lost. "
            "For the numbers alone, use .numpy() or .item(). To keep the gradient, use "
            "minigrad's functions (mg.exp, mg.stack, mg.array, ...), or give the rule with "
            "mg.custom_op."
        )
    return read(node, how)


def call_numpy(function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Answer for a NumPy function that was called with a Tensor."""
    if function in NUMPY_FUNCTIONS:
        return NUMPY_FUNCTIONS[function](*args, **kwargs)
    return call_on_arrays(function, name, args, kwargs)


def call_on_arrays(function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    title = f"np.{name}" if hasattr(np, name.partition(".")[0]) else name  # SciPy's come here too

    def plain(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(plain, value))
        if isinstance(value, Node):
            return read_only(leave_graph(value, f"{title}, which has no derivative rule,"))
        return value

    return function(*plain(args), **{key: plain(value) for key, value in kwargs.items()})


def refuse_writing_elements() -> TypeError:
    return TypeError(
        "The elements of a Tensor cannot be written to, because a graph may need the old ones. "
        "`x.at[i].set(v)` gives a changed copy; for a parameter, `p.data = p.at[i].set(v)`."
    )


def _in_place(combine: Callable[[Value, Value], Value]) -> Callable[..., Any]:
    def update(self: Any, other: Value) -> Any:
        if self._owner is None:  # a copy or a slice: NumPy knows whether it may be written to
            return getattr(np.ndarray, f"__i{combine.__name__}__")(self, other)
        if getattr(self._owner, "_assigned", 0) != self._read_at:
            raise TypeError(
                "This array was read from a tensor that has changed since, so an in-place operator "
                "is ambiguous. For a new array write `a = a + b`; to assign, `p.data += b`."
            )
        self._owner.data = combine(self._owner.detach(), other)
        return self._owner.data

    return update


class AssignsToOwner:
    """Makes `p.data -= step` an assignment to p, instead of a write into p's array."""

    __slots__ = ()
    _owner: Any = None
    _read_at: int  # the owner's `_assigned`

    __iadd__ = _in_place(operator.add)
    __isub__ = _in_place(operator.sub)
    __imul__ = _in_place(operator.mul)
    __itruediv__ = _in_place(operator.truediv)
    __ipow__ = _in_place(operator.pow)


class Data(AssignsToOwner, np.ndarray):
    """What `.data` gives: the tensor's numbers as a read-only array."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise refuse_writing_elements()
        super().__setitem__(key, value)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce_ex__(protocol)
