"""Everything outside its arguments that a function could have read, and how to see that it changed.

The walk starts at the function, its arguments, and the globals named by the code that ran. It
goes through closures and containers, and through those attributes that the code names.
"""

from __future__ import annotations

import io
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from minigrad import ops
from minigrad.compiler.observer import NO_LINE, TRUSTED, JitError, Observer, package_of, problem
from minigrad.graph import Node, Op

LARGEST_GUARDED_ARRAY = 16_384  # in bytes
MOST_GUARDS = 50_000

_VALUES = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype, Enum)


def is_value(thing: Any) -> bool:
    """Whether `thing` can never change, so that an equal one is as good as the same one."""
    return isinstance(thing, _VALUES) or (type(thing) is tuple and all(map(is_value, thing)))


def same_value(a: Any, b: Any) -> bool:
    return type(a) is type(b) and repr(a) == repr(b)  # unlike ==, tells 1 from 1.0 and -0.0 from 0


class Scope(dict[str, Any]):
    """The globals of generated code. Objects go in by name, so no user's text becomes code."""

    def name(self, thing: Any) -> str:
        if type(thing) is int or thing is None:
            return repr(thing)
        self[name := f"c{id(thing):x}"] = thing
        return name

    def define(self, source: str, function: str) -> Any:
        namespace = {**self, "same_value": same_value}
        exec(source, namespace)
        return namespace.pop(function)  # no cycle: the code is freed with its last user


@dataclass(slots=True)
class Guard:
    reader: str  # an expression, in which {0} is the holder and {1} the key
    holder: Any
    key: Any
    expected: Any
    path: str  # as the user would write it
    by_content: bool = False
    during_call_only: bool = False  # others may change it between calls

    def condition(self, scope: Scope) -> str:
        read = self.reader.format(scope.name(self.holder), scope.name(self.key))
        if self.by_content:
            return f"{read} == {scope.name(self.expected)}"
        scope[expected := f"c{id(self.expected):x}"] = self.expected
        if is_value(self.expected):
            return f"({read} is {expected} or same_value({read}, {expected}))"
        return f"{read} is {expected}"


def holds(condition: Callable[[], Any]) -> bool:
    try:
        return bool(condition())
    except Exception:  # such as a deleted attribute
        return False


class Guards:
    """The state of a function's surroundings, as it is now."""

    def __init__(self, observer: Observer, roots: Iterable[tuple[str, Any]]) -> None:
        self.list: list[Guard] = []
        self.tensors: dict[Node, str] = {}
        self.problem: JitError | None = None
        self._observer = observer
        self._visited: dict[tuple[int, bool], Any] = {}  # holds them, so that no id is reused
        self._guarded: set[tuple[int, Any]] = set()
        self._pending = deque((path, thing, True) for path, thing in roots)
        for namespace, name in observer.globals_named():
            self._item(namespace, name, name)
        while self._pending and len(self.list) <= MOST_GUARDS:
            self._visit(*self._pending.popleft())
        if self._pending:
            what = f"can reach more than {MOST_GUARDS:,} objects, too many to check at every call"
            self._report(what, self.list[-1].path, "Pass in only the data that one call needs.")

    def conditions(self, scope: Scope, ignored: Iterable[tuple[int, Any]] = ()) -> list[str]:
        """What must hold when a call begins. `ignored` lists items as (id of the dict, key)."""
        items = set(ignored)
        return [
            guard.condition(scope)
            for guard in self.list
            if not guard.during_call_only and (id(guard.holder), guard.key) not in items
        ]

    def checker(self, ignored: Iterable[tuple[int, Any]]) -> Callable[[], bool]:
        scope = Scope()
        test = " and ".join(self.conditions(scope, ignored)) or "True"
        return partial(holds, scope.define(f"def check(): return {test}", "check"))

    def broken(self) -> list[Guard]:
        """The guards that no longer hold."""
        return [
            guard for guard, test in zip(self.list, self._tests, strict=True) if not holds(test)
        ]

    @cached_property
    def _tests(self) -> list[Callable[[], Any]]:
        scope = Scope()
        tests = "".join(f"lambda: {guard.condition(scope)}," for guard in self.list)
        return scope.define(f"tests = [{tests}]", "tests")

    def _report(self, what: str, path: str, advice: str) -> None:
        self.problem = self.problem or problem(what, line_of(self._observer, path), advice)

    def _follow(
        self, reader: str, holder: Any, key: Any, value: Any, path: str, named: bool
    ) -> None:
        if (id(holder), key) not in self._guarded:
            self._guarded.add((id(holder), key))
            self.list.append(Guard(reader, holder, key, value, path))
        self._pending.append((path, value, named))

    def _item(self, holder: Any, key: Any, path: str, named: bool = True) -> None:
        self._follow("{0}[{1}]", holder, key, holder[key], path, named)

    def _content(self, reader: str, holder: Any, expected: Any, path: str, **options: bool) -> None:
        self.list.append(Guard(reader, holder, None, expected, path, by_content=True, **options))

    def _visit(self, path: str, thing: Any, named: bool) -> None:
        """`named` is false for what only a search through attributes came across."""
        if isinstance(thing, Node):
            # Of all ways to a tensor, that which ends in an attribute names it best.
            self.tensors[thing] = min(self.tensors.get(thing, path), path, key=_ends_in_item)
        elif not is_value(thing) and (id(thing), named) not in self._visited:
            self._visited[id(thing), named] = thing
            if isinstance(thing, np.ndarray):
                self._array(path, thing, named)
            elif isinstance(thing, list | tuple | dict | set | frozenset | deque):
                self._container(path, thing, named)
            elif isinstance(thing, FunctionType):
                self._function(thing)
            else:
                self._object(path, thing, named)

    def _array(self, path: str, array: np.ndarray, named: bool) -> None:
        base: Any = array
        while isinstance(base, np.ndarray) and not base.flags.writeable:
            base = base.base
        if not named or base is None or isinstance(base, bytes):
            return  # read-only all the way down
        if array.flags.writeable and array.nbytes > LARGEST_GUARDED_ARRAY:
            self._refuse_array(path)
        else:
            self._content("{0}.tobytes()", array, array.tobytes(), path)

    def _refuse_array(self, path: str) -> None:
        what = f"names {path}, which is too large to check for changes at every call"
        self._report(what, path, "Pass it as an argument, or wrap it once in mg.Tensor(...).")

    def _container(self, path: str, thing: Any, named: bool) -> None:
        items = list(thing.items() if isinstance(thing, dict) else enumerate(thing))
        if isinstance(thing, tuple | frozenset):
            self._pending += [(f"{path}[{key}]", item, named) for key, item in items]
        elif not named and not any(isinstance(item, Node) or callable(item) for _, item in items):
            self._pending += [(f"{path}[{key!r}]", item, named) for key, item in items]
        elif isinstance(thing, set) or (len(items) > 16 and all(is_value(x) for _, x in items)):
            self._content("{0}", thing, thing.copy(), path)
        else:
            self._content("len({0})", thing, len(thing), path)
            for key, _ in items:
                self._item(
                    thing, key, f"{path}[{key!r}]" if is_value(key) else f"{path}[...]", named
                )
        if type(thing).__module__ not in ("builtins", "collections"):
            self._attributes(path, thing)

    def _function(self, function: FunctionType) -> None:
        role = self._observer.executed.get(function.__code__)
        if role not in ("user", "minigrad", "trusted"):
            return
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            if not holds(lambda cell=cell: [cell.cell_contents]):  # type: ignore[misc]
                continue
            if role == "user":
                self._follow("{0}.cell_contents", cell, None, cell.cell_contents, name, True)
            else:
                self._pending.append((name, cell.cell_contents, True))
        if role == "user":
            defaults = function.__defaults__, function.__kwdefaults__
            self._pending += [(f"a default of {function.__name__}", x, True) for x in defaults]
            self._attributes(function.__name__, function)

    def _object(self, path: str, thing: Any, named: bool) -> None:
        inner: Iterable[Any] = ()
        if isinstance(thing, MethodType):
            inner = thing.__func__, thing.__self__
        elif isinstance(thing, partial):
            inner = thing.func, thing.args, thing.keywords
        elif isinstance(thing, property):
            inner = thing.fget, thing.fset
        elif isinstance(thing, type):
            self._class(thing)
        elif isinstance(thing, ModuleType):
            if thing.__name__.partition(".")[0] not in (*TRUSTED, "minigrad", "sys"):
                self._attributes(path, thing)
        elif type(thing).__module__.startswith("numpy.random"):
            state = pickle.dumps(thing)
            self._content(
                "__import__('pickle').dumps({0})", thing, state, path, during_call_only=True
            )
        elif isinstance(thing, Iterator) and not isinstance(thing, io.IOBase):
            if named:
                what = f"names the iterator {path}, which compiled code would not advance"
                self._report(what, path, "Take the next item outside, and pass it as an argument.")
        elif hasattr(type(thing), "__array__"):  # such as a DataFrame
            if named:
                self._refuse_array(path)
        elif not (isinstance(thing, Op) and ops.REGISTRY.get(thing.name) is thing):
            # A built-in method such as `log.append`, or a wrapper such as a jitted function.
            inner = [
                getattr(thing, name, None)
                for name in ("__self__", "__wrapped__")
                if callable(thing)
            ]
            if isinstance(thing, SimpleNamespace) or package_of(type(thing)) not in TRUSTED:
                self._attributes(path, thing)
        self._pending += [(path, part, named) for part in inner]

    def _names_for(self, kind: type) -> set[str]:
        observer = self._observer
        is_ours = any(package_of(base) == "minigrad" for base in kind.__mro__)
        return observer.user_names | observer.library_names if is_ours else observer.user_names

    def _attributes(self, path: str, thing: Any) -> None:
        if type(thing).__module__.startswith("minigrad.compiler"):
            return
        names, own = self._names_for(type(thing)), getattr(thing, "__dict__", None)
        if own is not None:
            if not isinstance(thing, ModuleType):
                self._content("len({0})", own, len(own), f"{path}.__dict__")
            is_searched, reflects = (
                id(thing) in self._observer.searched,
                self._observer.uses_reflection,
            )
            for name, value in list(own.items()):
                is_public = not name.startswith("_")
                if name in names or (reflects and is_public and _is_small(value)):
                    self._item(own, name, f"{path}.{name}")
                elif (reflects and not name.startswith("__")) or (
                    is_searched and not is_value(value)
                ):
                    self._item(own, name, f"{path}.{name}", named=False)
        for base in type(thing).__mro__:
            for name, slot in vars(base).items():
                is_slot = isinstance(slot, MemberDescriptorType) and name in names
                if is_slot and not name.startswith("__") and hasattr(thing, name):
                    self._follow(
                        "getattr({0}, {1})",
                        thing,
                        name,
                        getattr(thing, name),
                        f"{path}.{name}",
                        True,
                    )
        self._pending.append((path, type(thing), True))

    def _class(self, kind: type) -> None:
        names = self._names_for(kind)
        for base in kind.__mro__:
            if package_of(base) not in (*TRUSTED, "minigrad"):
                members = vars(base)
                for name, value in members.items():
                    has_run = getattr(value, "__code__", None) in self._observer.user_code
                    if has_run or (name in names and not name.startswith("__")):
                        self._item(members, name, f"{base.__name__}.{name}")


def _ends_in_item(path: str) -> bool:
    return path.endswith("]")


def _is_small(value: Any) -> bool:
    return not isinstance(value, np.ndarray) or value.nbytes <= LARGEST_GUARDED_ARRAY


def line_of(observer: Observer, path: str) -> tuple[str, int]:
    """A line of the user's code that names what `path` leads to."""
    names = [part.partition("[")[0] for part in path.split(".")]
    return next(filter(any, map(observer.line_naming, reversed(names))), NO_LINE)
