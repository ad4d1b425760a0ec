"""`Tensor`: a node of the graph, with operators that add more nodes, and a gradient.

What makes it pass for an array (`.shape`, `.sum()`, `np.sin(x)`, printing) is in array_like.py.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad import handover, leaves, ops
from minigrad.array_like import ArrayLike
from minigrad.backward import backward
from minigrad.graph import (
    NO_PARAMS,
    Node,
    Op,
    Value,
    apply,
    is_recording,
    leaf,
    no_grad,
    tapes,
)
from minigrad.handover import copy_in, leave_graph, read_only

Operator = Callable[["Tensor", Any], "Tensor"]


def _operator(op: Op) -> Operator:
    return lambda self, other: apply(op, (self, other))


def _reflected(op: Op) -> Operator:
    return lambda self, other: apply(op, (other, self))


def _in_place(op: Op) -> Operator:
    def update(self: Tensor, other: Value) -> Tensor:
        if self._op is not None or not self._requires_grad:
            return apply(op, (self, other))
        if is_recording():
            raise RuntimeError(
                f"An in-place {op.name} on a leaf that requires a gradient cannot be recorded. "
                "To update it, use `with mg.no_grad():` or `p.data -= step`. To compute with "
                "it, write `y = p + x`."
            )
        self.data = op(self, other)
        return self

    return update


class Tensor(ArrayLike):
    """An array that remembers how it was computed.

    >>> x = Tensor(3.0, requires_grad=True)
    >>> (x * x + x).backward()
    >>> x.grad
    Tensor(7.)
    """

    __slots__ = ()

    def __init__(
        self, data: Any, requires_grad: bool = False, dtype: Any = None, name: str | None = None
    ) -> None:
        if isinstance(data, Tensor):
            if data._requires_grad:
                leave_graph(data, "Tensor(tensor)")
            if requires_grad and dtype is None and data.dtype.kind != "f":
                dtype = float
            source = data if dtype is None else ops.astype(data, dtype)
            self._become_leaf(source._value)
            for tape in tapes():
                tape.record(self, ops.detach, (source,), [source._value], NO_PARAMS)
        else:
            value = copy_in(data, dtype)
            if requires_grad and dtype is None and value.dtype.kind != "f":
                value = value.astype(float)
            self._become_leaf(value)
        self._name = name
        if requires_grad:
            self.requires_grad = True

    # The graph

    @property
    def op(self) -> str | None:
        """The name of the operation that made this tensor, or None for a leaf."""
        return None if self._op is None else self._op.name

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The operands of that operation."""
        return tuple(map(as_tensor, self._operands))

    @property
    def name(self) -> str | None:
        """What drawings and explanations call this tensor."""
        return self._name(self) if callable(self._name) else self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name

    @property
    def requires_grad(self) -> bool:
        """Whether backward passes reach this tensor. Set it to False to freeze a parameter."""
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if self._op is not None and not wanted:
            raise RuntimeError("Only a leaf can be frozen. Use .detach() on a computed tensor.")
        if wanted and self.dtype.kind != "f":
            raise TypeError(f"A tensor of {self.dtype} has no gradient: use a float dtype.")
        if self._op is None:
            leaves.unspent_grad(self)  # lets the tapes see the flag before it changes
        self._requires_grad = bool(wanted)

    def detach(self) -> Tensor:
        """The same value with no history: no gradient flows back through it."""
        detached = apply(ops.detach, (self,))
        if self._requires_grad:
            detached._cut = "detach"
        return detached

    def backward(self, grad: Any = None) -> None:
        """Compute the gradient of this tensor with respect to all that went into it.

        A tensor of several elements needs `grad`, the weight of each element.
        """
        backward(self, seed_for(self, grad))

    @property
    def grad(self) -> Tensor | None:
        """On a leaf, the sum over passes so far. Elsewhere, the result of the latest pass."""
        gradient = self._grad if self._op else leaves.visible_grad(self)
        if gradient is not None and not isinstance(gradient, Tensor):
            gradient = self._grad = leaf(gradient)
        return gradient

    @grad.setter
    def grad(self, gradient: Any) -> None:
        leaves.set_grad(self, None if gradient is None else self._fitted(gradient, "grad"))

    # The value

    @property
    def data(self) -> Any:
        """The value as a read-only array. `p.data = new` and `p.data -= step` assign."""
        data = _HeardData(self.detach()) if tapes() else read_only(self._value).view(handover.Data)
        data._owner, data._read_at = self, getattr(self, "_assigned", 0)
        return data

    @data.setter
    def data(self, new: Any) -> None:
        if self._op is not None:
            raise RuntimeError(
                f"This tensor is the result of {self._op.name}, and only leaves can be assigned. "
                "Compute a new tensor, or .detach() this one."
            )
        leaves.assign(self, self._fitted(new, "data"))

    def _fitted(self, new: Any, field: str) -> Tensor:
        """`new` as a new leaf of this tensor's shape and dtype. A number fills it."""
        if isinstance(new, handover.Data) and new._owner is not None:
            new = leaf(new.view(np.ndarray)[()])  # already private: no need to copy
        new = as_tensor(new)
        if new.shape == self.shape and new.dtype == self.dtype and not tapes():
            return leaf(np.asarray(new._value)[()])
        with no_grad():
            new = new.detach()
            if new.shape not in (self.shape, ()):
                raise ValueError(
                    f"Cannot assign shape {new.shape} to the .{field} of a tensor of shape "
                    f"{self.shape}. Reshape the value, or make a new Tensor."
                )
            if new.dtype.kind == "f" and self.dtype.kind != "f":
                raise TypeError(
                    f"Assigning {new.dtype} to a tensor of {self.dtype} would drop the fractions. "
                    "Create the tensor with dtype=float."
                )
            new = new if new.shape == self.shape else ops.broadcast_to(new, shape=self.shape)
            return ops.astype(new, self.dtype)

    # Operators

    __add__, __radd__, __iadd__ = _operator(ops.add), _reflected(ops.add), _in_place(ops.add)
    __sub__, __rsub__ = _operator(ops.subtract), _reflected(ops.subtract)
    __mul__, __rmul__ = _operator(ops.multiply), _reflected(ops.multiply)
    __truediv__, __rtruediv__ = _operator(ops.divide), _reflected(ops.divide)
    __pow__, __rpow__, __ipow__ = _operator(ops.power), _reflected(ops.power), _in_place(ops.power)
    __isub__, __imul__ = _in_place(ops.subtract), _in_place(ops.multiply)
    __itruediv__ = _in_place(ops.divide)
    __matmul__, __rmatmul__ = _operator(ops.matmul), _reflected(ops.matmul)
    __mod__, __rmod__ = _operator(ops.mod), _reflected(ops.mod)
    __floordiv__, __rfloordiv__ = _operator(ops.floor_divide), _reflected(ops.floor_divide)
    __and__, __rand__ = _operator(ops.bitwise_and), _reflected(ops.bitwise_and)
    __or__, __ror__ = _operator(ops.bitwise_or), _reflected(ops.bitwise_or)
    __xor__, __rxor__ = _operator(ops.bitwise_xor), _reflected(ops.bitwise_xor)
    __lt__, __le__ = _operator(ops.less), _operator(ops.less_equal)
    __gt__, __ge__ = _operator(ops.greater), _operator(ops.greater_equal)
    __hash__ = Node.__hash__  # by identity, although == compares elements

    def __eq__(self, other: Any) -> Any:
        return NotImplemented if _is_no_number(other) else apply(ops.equal, (self, other))

    def __ne__(self, other: Any) -> Any:
        return NotImplemented if _is_no_number(other) else apply(ops.not_equal, (self, other))

    def __neg__(self) -> Tensor:
        return apply(ops.negative, (self,))

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return apply(ops.absolute, (self,))

    def __invert__(self) -> Tensor:
        return apply(ops.invert, (self,))

    def __getitem__(self, key: Any) -> Tensor:
        return ops.subscript(self, key)

    @property
    def at(self) -> ops.At:
        """`x.at[i].set(v)` and `x.at[i].add(v)` give a copy of x with those elements changed."""
        return ops.At(self, as_tensor)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise handover.refuse_writing_elements()

    # Activations

    def relu(self) -> Tensor:
        """max(x, 0)."""
        return apply(ops.relu, (self,))

    def tanh(self) -> Tensor:
        """The hyperbolic tangent."""
        return apply(ops.tanh, (self,))

    def sigmoid(self) -> Tensor:
        """1 / (1 + exp(-x))."""
        return apply(ops.sigmoid, (self,))


Node.tensor_class = Tensor


class _HeardData(handover.AssignsToOwner, Tensor):
    """`.data` while a tape listens. It stays a Tensor, so that the tape can follow it."""


def _is_no_number(other: Any) -> bool:
    return other is None or isinstance(other, str)


def as_tensor(value: Any) -> Tensor:
    """`value` itself if it is a Tensor, or else a copy of it. A list of Tensors is stacked."""
    if isinstance(value, Tensor):
        return value
    if type(value) in (list, tuple) and handover.holds_tensors(value):
        return handover.NUMPY_FUNCTIONS[np.stack](value)
    return Tensor(value)


def as_float(value: Any, dtype: np.dtype) -> Tensor:
    """`value` as a Tensor of a layer's or a loss's own float type."""
    if not isinstance(value, Tensor):
        if not (type(value) in (list, tuple) and handover.holds_tensors(value)):
            return Tensor(value, dtype=dtype)
        if type(value) is tuple and getattr(value[0], "ndim", 0) > 1:
            raise TypeError(
                "A layer or a loss takes one tensor, but got a tuple, such as attention and "
                "recurrent layers return. Pick one part: in a Sequential, `lambda out: out[0]`."
            )
        value = as_tensor(value)
    if getattr(value._value, "dtype", None) is dtype or value.dtype == dtype:
        return value
    cast = ops.astype(value, dtype)
    if not value._requires_grad:  # the cast is not recorded, so it stands for the original
        cast._name = value.name
    return cast


def seed_for(root: Tensor, grad: Any = None) -> Tensor:
    """The gradient that a backward pass from `root` starts with."""
    if not root._requires_grad:
        raise RuntimeError(
            "This tensor does not depend on anything that requires a gradient, so there is no "
            "graph to go back through. Create the inputs with requires_grad=True, and compute "
            "outside no_grad() and without detach()."
        )
    if grad is not None:
        return root._fitted(grad, "backward(grad)")
    if isinstance(root._value, np.floating):
        return leaf(type(root._value)(1))
    if root.size != 1:
        raise ValueError(
            f"A backward pass starts from a scalar, but this tensor has shape {root.shape}. "
            "Reduce it with .sum() or .mean(), or pass a gradient of that shape."
        )
    return leaf(np.ones(root.shape, root.dtype)[()])
