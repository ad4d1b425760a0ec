"""The graph: operations, the nodes that they make, and the order to visit them in.

`y = tanh(x)` makes one node. It holds y's value, the op `tanh`, the operand x, and x's array
as it was. Nodes point only at their operands, so a graph has no cycles, and it is freed when
its last result is.
"""

from __future__ import annotations

import enum
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

# A node, an array or a number. Rules are written for all three at once.
Value: TypeAlias = Any
# (g, out, *operands, **params) -> what this operand receives of the gradient g.
Rule: TypeAlias = Callable[..., Value]
Function = TypeVar("Function", bound=Callable[..., Any])

PYTHON_NUMBERS = frozenset({float, int, bool})


class Family(enum.Enum):
    """What the readers of a graph may assume about an op, beyond its rules."""

    ELEMENTWISE = enum.auto()  # each result element comes from the same place in each operand
    REDUCTION = enum.auto()  # folds `axis`, and is not linear: max, logsumexp
    LINEAR = enum.auto()  # only moves and adds up elements: reshape, index, sum
    PRODUCT = enum.auto()  # linear in each operand while the others stand still: matmul
    MATRIX = enum.auto()  # works on the last two axes, and broadcasts the rest: solve
    RANDOM = enum.auto()  # draws new numbers at every call
    OTHER = enum.auto()


@dataclass(eq=False, slots=True)
class Op:
    """A primitive: a name, a NumPy function, and one derivative rule per operand.

    A rule uses only operators and other ops. So on arrays it computes a gradient, and on
    nodes it builds the graph of that gradient, which can be differentiated again.
    """

    name: str
    forward: Callable[..., Any]
    rules: Any = ()  # a Rule per operand; None, or none at all, where no gradient flows
    family: Family = Family.OTHER
    composite: bool = False  # `forward` too uses only ops, so a reader may look inside it
    variadic: bool = False  # any number of operands, which its rules do not receive
    advice: str = ""  # how to mend operands that do not fit

    def __call__(self, *operands: Value, **params: Any) -> Value:
        for operand in operands:
            if isinstance(operand, Node):
                return apply(self, operands, params)
        return self.forward(*operands, **params)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


class Node:
    """A value and how it was computed. `Tensor` adds the operators.

    The array of a node is never written to. Assignment swaps in another array, so `_saved`
    always holds what the forward pass saw.
    """

    __slots__ = (
        "__weakref__", "_assigned", "_cut", "_grad", "_grad_status", "_name", "_op", "_operands",
        "_order", "_params", "_receivers", "_requires_grad", "_saved", "_scope", "_unrecorded_op",
        "_value",
    )  # fmt: skip

    _value: Any
    _op: Op | None  # None for a leaf
    _operands: tuple[Value, ...]  # nodes and numbers
    _saved: Any  # the operands' arrays as they were; None once released
    _receivers: Sequence[int]  # the positions of the operands that required a gradient then
    _params: Mapping[str, Any]  # such as `axis`
    _order: int  # when it was made
    _requires_grad: bool
    _grad: Value
    _name: str | Callable[[Node], str] | None
    _scope: Any  # which layer made it; only drawings look inside
    # On leaves only:
    _assigned: int  # when its array was last swapped
    _grad_status: Any  # see leaves.py
    _unrecorded_op: Op | None  # what made it, if the graph does not say
    _cut: str | None  # "detach" or "no_grad", if that is why no gradient flows further back

    tensor_class: ClassVar[Any]  # what results are made of; tensor.py says

    def _become_leaf(self, value: Any, requires_grad: bool = False) -> None:
        self._value = value
        self._requires_grad = requires_grad
        self._order = self._assigned = next(clock)
        self._op = self._grad = self._grad_status = self._name = self._scope = None
        self._unrecorded_op = self._cut = None
        self._operands = self._saved = self._receivers = ()
        self._params = NO_PARAMS


class Tape:
    """Listens to everything that happens to nodes. `vmap`, `jit` and export are tapes."""

    def record(
        self, node: Node, op: Op, operands: tuple[Value, ...], saved: Any, params: Mapping[str, Any]
    ) -> None:
        """`node` was computed, whether or not the graph remembers how."""

    def read(self, node: Node, how: str) -> None:
        """The value of `node` is about to leave for Python, where no tape can follow it."""

    def assign(self, leaf: Node, source: Node) -> None:
        """`leaf` is about to take the value of `source`."""

    def touch_grad(self, leaf: Node, replaces: bool = False) -> None:
        """The gradient of `leaf` is about to be read, or if `replaces`, overwritten unseen."""

    def setting(
        self, settings: dict[str, Any], key: str, value: Value, replaces: bool = False
    ) -> Value:
        """`value` is `settings[key]`, or `replaces` it. Return what to compute with, or store."""
        return value


NO_PARAMS: Mapping[str, Any] = {}
clock = itertools.count()
_age = attrgetter("_order")

# (whether ops are recorded, the tapes that listen, the running layer), for each thread.
mode: ContextVar[tuple[bool, tuple[Tape, ...], Any]] = ContextVar("mode", default=(True, (), None))


def apply(op: Op, operands: tuple[Value, ...], params: Mapping[str, Any] = NO_PARAMS) -> Value:
    """Run `op`, and return its result as a node that remembers where it came from."""
    saved: list[Any] = []
    receivers = []
    for operand in operands:
        if isinstance(operand, Node):
            if operand._requires_grad:
                receivers.append(len(saved))
            saved.append(operand._value)
        elif type(operand) in PYTHON_NUMBERS:
            saved.append(operand)
        elif getattr(operand, "__array_ufunc__", True) is None:
            return NotImplemented  # NumPy's way for an object to ask for its own operator
        else:
            return apply(op, tuple(map(as_operand, operands)), params)

    try:
        value = op.forward(*saved, **params) if params else op.forward(*saved)
    except ValueError as error:
        if not op.advice:
            raise
        shapes = " and ".join(str(np.shape(array)) for array in saved)
        settings = "".join(f", {key}={setting}" for key, setting in params.items())
        raise ValueError(f"{op.name} cannot take {shapes}{settings}. {op.advice}") from error

    recording, tapes, scope = mode.get()
    node = object.__new__(Node.tensor_class)
    if receivers and recording and op.rules:
        node._value = value
        node._op = op
        node._operands = operands
        node._saved = saved
        node._receivers = receivers
        node._params = params
        node._order = next(clock)
        node._requires_grad = True
        node._grad = node._name = None
    else:
        node._become_leaf(value)
        node._unrecorded_op = op
        node._cut = "no_grad" if receivers and op.rules else _inherited_cut(operands)
    node._scope = scope
    if tapes:
        for tape in tapes:
            tape.record(node, op, operands, saved, params)
    return node


def as_operand(value: Value) -> Value:
    """Copy an array or a list into a leaf, so that later writes to it cannot reach the graph."""
    if isinstance(value, Node) or type(value) in PYTHON_NUMBERS:
        return value
    return Node.tensor_class(value)


def _inherited_cut(operands: tuple[Value, ...]) -> str | None:
    for operand in operands:
        if isinstance(operand, Node) and operand._op is None and operand._cut:
            return operand._cut
    return None


def leaf(value: Any, requires_grad: bool = False) -> Value:
    """Wrap, without a copy, an array that nobody will write to."""
    node = object.__new__(Node.tensor_class)
    node._become_leaf(value, requires_grad)
    return node


def value_of(value: Value) -> Any:
    """The array or number behind `value`. Tapes are not told; see `read`."""
    return value._value if isinstance(value, Node) else value


def read(node: Node, how: str) -> Any:
    """The array behind `node`, for Python code that will act on its numbers."""
    for tape in mode.get()[1]:
        tape.read(node, how)
    return node._value


def topological_order(roots: Iterable[Node], made_after: int = -1) -> list[Node]:
    """The nodes through which a gradient can flow from `roots`, each after its operands.

    An operand exists before its result, so sorting by age is enough.
    """
    seen = set(roots)
    nodes = list(seen)
    for node in nodes:  # grows as we go: a loop, where recursion would overflow
        if node._order > made_after:
            for position in node._receivers:
                operand = node._operands[position]
                if operand not in seen and operand._requires_grad:
                    seen.add(operand)
                    nodes.append(operand)
    nodes.sort(key=_age)
    return nodes


@contextmanager
def _in_mode(recording: bool | None = None, tape: Tape | None = None) -> Iterator[None]:
    was_recording, tapes, scope = mode.get()
    recording = was_recording if recording is None else recording
    token = mode.set((recording, tapes if tape is None else (*tapes, tape), scope))
    try:
        yield
    finally:
        mode.reset(token)


class no_grad:
    """Record no graph in this thread: `with no_grad():`, or `@no_grad()` above a function."""

    def __init__(self) -> None:
        self._blocks: list[AbstractContextManager[None]] = []

    def __enter__(self) -> None:
        self._blocks.append(recording(False))
        self._blocks[-1].__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._blocks.pop().__exit__(*exception)

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function):
            raise TypeError(
                "A generator runs after its call has returned, so @no_grad() would not cover it. "
                "Put `with no_grad():` inside it, around the work between two yields."
            )
        return _in_mode(recording=False)(function)


def recording(on: bool) -> AbstractContextManager[None]:
    """Switch recording on or off for a block."""
    return _in_mode(recording=on)


def listening(tape: Tape) -> AbstractContextManager[None]:
    """Let `tape` hear a block, along with the tapes that already listen."""
    return _in_mode(tape=tape)


def is_recording() -> bool:
    return mode.get()[0]


def tapes() -> tuple[Tape, ...]:
    return mode.get()[1]
