"""`Tensor`: a node of the graph, with NumPy's operators and methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minigrad import handover, leaves, ops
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
    read,
    tapes,
    value_of,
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


def _method(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """`x.sum(...)` is `np.sum(x, ...)`, which the `functions` package answers."""
    return lambda *args, **kwargs: handover.NUMPY_FUNCTIONS[function](*args, **kwargs)


class Tensor(Node):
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
            source = data if dtype is None else ops.astype(data, dtype)
            self._become_leaf(source._value)
            for tape in tapes():
                tape.record(self, ops.detach, (source,), [source._value], NO_PARAMS)
        else:
            self._become_leaf(copy_in(data, dtype))
        self._name = name
        if requires_grad:
            if dtype is None and self.dtype.kind != "f":
                leaves.assign(self, ops.astype(self, float))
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
        data._owner = self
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
        with no_grad():
            new = as_tensor(new).detach()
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

    def numpy(self) -> np.ndarray:
        """The value as a plain read-only array, which never changes."""
        return read_only(read(self, ".numpy()"))

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self._only_element(read(self, ".item()"))

    def tolist(self) -> Any:
        """The value as nested lists."""
        return self.numpy().tolist()

    def _only_element(self, value: Any) -> Any:
        if self.size != 1:
            raise ValueError(
                f"A tensor of shape {self.shape} is not one number. Reduce it first, with "
                ".sum(), .any() or .all(), or take the whole array with .numpy()."
            )
        return np.asarray(value).item()

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self._value, "shape", ())

    @property
    def ndim(self) -> int:
        return getattr(self._value, "ndim", 0)

    @property
    def size(self) -> int:
        return getattr(self._value, "size", 1)

    @property
    def dtype(self) -> np.dtype:
        return np.asarray(self._value).dtype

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

    def __setitem__(self, key: Any, value: Any) -> None:
        raise handover.refuse_writing_elements()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A tensor of shape () is one number, and has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    # Methods

    def relu(self) -> Tensor:
        return apply(ops.relu, (self,))

    def tanh(self) -> Tensor:
        return apply(ops.tanh, (self,))

    def sigmoid(self) -> Tensor:
        return apply(ops.sigmoid, (self,))

    def astype(self, dtype: Any) -> Tensor:
        return ops.astype(self, dtype)

    def reshape(self, *shape: Any, **options: Any) -> Tensor:
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Tensor:
        one_sequence = len(axes) == 1 and not isinstance(axes[0], int)
        return _method(np.transpose)(self, axes[0] if one_sequence else axes or None)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    exp, log, sqrt = _method(np.exp), _method(np.log), _method(np.sqrt)
    sum, mean, max, min = _method(np.sum), _method(np.mean), _method(np.max), _method(np.min)
    argmax, argmin = _method(np.argmax), _method(np.argmin)

    # Leaving for NumPy and Python

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            return handover.call_numpy(getattr(ufunc, method), ufunc.__name__, args, kwargs)
        if kwargs.get("out", (None,))[0] is args[0] is not self:  # array += tensor
            leave_graph(self, "Updating an array in place (write `a = a + t`)")
            return handover.call_on_arrays(ufunc, ufunc.__name__, args, kwargs)
        return handover.call_numpy(ufunc, ufunc.__name__, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return handover.call_numpy(function, function.__name__, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = read_only(leave_graph(self, "Converting to a NumPy array"))
        return np.array(array, dtype, copy=copy)

    def __float__(self) -> float:
        return float(self._only_element(leave_graph(self, "float(), which `math` calls too,")))

    def __int__(self) -> int:
        return int(self._only_element(read(self, "int()")))

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise TypeError(f"An index is one integer, not {self.dtype} of shape {self.shape}.")
        return int(self)

    def __bool__(self) -> bool:
        return bool(self._only_element(read(self, "a branch")))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        if self.size == 1:
            return format(self.item(), spec)
        return np.array2string(self.numpy(), formatter={"all": lambda x: format(x, spec)})

    def __repr__(self) -> str:
        prefix = f"{type(self).__name__}("
        value = np.asarray(read(self, "printing"))
        parts = [np.array2string(value, separator=", ", prefix=prefix)]
        if self.dtype.name not in ("float64", "int64", "bool"):
            parts.append(f"dtype={self.dtype}")
        if self._requires_grad:
            parts.append(f"op={self.op}" if self._op else "requires_grad=True")
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        return f"{prefix}{', '.join(parts)})"

    # A copy, or a pickle, is a leaf: it has the value and none of the history.

    def __getstate__(self) -> tuple[Any, ...]:
        gradient = None if self._op else value_of(leaves.unspent_grad(self))
        extras = getattr(self, "__dict__", None)
        return read(self, "copying"), self._requires_grad, self.name, gradient, extras

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        value, requires_grad, name, gradient, extras = state
        self._become_leaf(value, requires_grad)
        self._name, self._grad = name, gradient
        if extras:
            self.__dict__.update(extras)


Node.tensor_class = Tensor


class _HeardData(handover.AssignsToOwner, Tensor):
    """`.data` while a tape listens. It stays a Tensor, so that the tape can follow it."""


def _is_no_number(other: Any) -> bool:
    return other is None or isinstance(other, str)


def as_tensor(value: Any) -> Tensor:
    """`value` itself if it is a Tensor, or else a copy of it in a new one."""
    return value if isinstance(value, Tensor) else Tensor(value)


def as_float(value: Any, dtype: np.dtype) -> Tensor:
    """`value` as a Tensor of a layer's or a loss's own float type."""
    if not isinstance(value, Tensor):
        return Tensor(value, dtype=dtype)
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
    if root.size != 1:
        raise ValueError(
            f"A backward pass starts from a scalar, but this tensor has shape {root.shape}. "
            "Reduce it with .sum() or .mean(), or pass a gradient of that shape."
        )
    return leaf(np.ones(root.shape, root.dtype) if root.shape else root.dtype.type(1))
