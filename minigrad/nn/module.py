"""`Module`: a function with parameters. It is ordinary Python, with nothing to register."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from reprlib import recursive_repr
from typing import Any, Self, TypeVar

import numpy as np

from minigrad import leaves, ops
from minigrad.graph import mode, no_grad
from minigrad.nn.parameter import Buffer, Parameter
from minigrad.nn.summary import Summary, summarise
from minigrad.tensor import Tensor

Member = TypeVar("Member")


def _is_trained_leaf(value: Any) -> bool:
    """Such a tensor is a parameter in all but name. Passing it over would lose it silently."""
    return isinstance(value, Tensor) and value.op is None and value.requires_grad


class Module:
    """Subclass this and write `forward`. Parameters are found in attributes, lists and dicts."""

    training: bool

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        module.training = True  # here, so that no subclass has to call super().__init__()
        return module

    def __init__(self) -> None:
        """A module has no settings, unless its class gives it some."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward(self, x) method.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Each node notes the call that made it, as (module, the call around it), for drawings.
        recording, tapes, scope = mode.get()
        token = mode.set((recording, tapes, (self, scope)))
        try:
            return self.forward(*args, **kwargs)
        finally:
            mode.reset(token)

    def __setattr__(self, name: str, value: Any) -> None:
        # `self.mean = 0.9 * self.mean + ...` must not turn a Buffer into a passing Tensor.
        old = vars(self).get(name)
        if isinstance(old, _STATE) and not (value is None or isinstance(value, _STATE)):
            if isinstance(old, Parameter):
                raise TypeError(
                    f"{type(self).__name__}.{name} is a Parameter, and would no longer be trained. "
                    f"Assign to .{name}.data, or wrap the new value in nn.Parameter."
                )
            old.data = value
        else:
            super().__setattr__(name, value)

    # What a module holds

    def _members(self) -> Iterator[tuple[str, Any]]:
        """The modules and tensors in this module's own attributes, under dotted names."""
        pending: list[tuple[str, Any]] = list(reversed(vars(self).items()))
        containers = set()
        while pending:
            name, value = pending.pop()
            if isinstance(value, _MEMBERS) or _is_trained_leaf(value):
                yield name, value
            elif isinstance(value, _CONTAINERS) and id(value) not in containers:
                containers.add(id(value))
                items = value.items() if isinstance(value, dict) else enumerate(value)
                pending += [(f"{name}.{key}", item) for key, item in items][::-1]

    def _walk(self, kind: type[Member] | Any, once: bool = True) -> list[tuple[str, Member]]:
        """All members of a kind, at any depth. A shared one comes `once`, or under each name."""
        found: list[tuple[str, Any]] = []
        seen = set()
        pending: list[tuple[str, Any, tuple[int, ...]]] = [("", self, ())]
        while pending:
            name, member, ancestors = pending.pop()
            if id(member) in ancestors or (once and id(member) in seen):
                continue
            seen.add(id(member))
            if issubclass(type(member) if isinstance(member, _MEMBERS) else Parameter, kind):
                found.append((name, member))
            if isinstance(member, Module):
                prefix, ancestors = name and f"{name}.", (*ancestors, id(member))
                pending += [(prefix + key, m, ancestors) for key, m in member._members()][::-1]
        return found

    def named_children(self) -> list[tuple[str, Module]]:
        """The modules directly inside this one."""
        return [(name, member) for name, member in self._members() if isinstance(member, Module)]

    def named_modules(self, remove_duplicate: bool = True) -> list[tuple[str, Module]]:
        """This module, named "", and all modules inside it."""
        return self._walk(Module, once=remove_duplicate)

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """Each parameter once, with a name such as "0.weight"."""
        return self._walk(Parameter)

    def parameters(self) -> list[Parameter]:
        """Each parameter once."""
        return [parameter for _, parameter in self.named_parameters()]

    def named_state(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves. A tied one stands under each of its names."""
        return dict(self._walk(_STATE, once=False))

    def state_dict(self) -> dict[str, np.ndarray]:
        """The values of parameters and buffers, as read-only arrays that never change."""
        return {name: tensor.numpy() for name, tensor in self.named_state().items()}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Take the values of `state`: all of them, or on any mismatch none.

        With `strict=False`, names that only one side has are passed over.
        """
        own = self.named_state()
        problems = []
        if strict:
            problems += [f"{name} is missing" for name in own if name not in state]
            problems += [f"{name} is not in the model" for name in state if name not in own]
        values: dict[Tensor, Buffer] = {}
        for name in [name for name in own if name in state]:
            tensor, value = own[name], Buffer(state[name], own[name].dtype)
            if value.shape != tensor.shape:
                problems.append(f"{name} has shape {value.shape}, the model's has {tensor.shape}")
            elif tensor in values and not np.array_equal(values[tensor], value, equal_nan=True):
                problems.append(f"{name} is tied to another parameter, but their values differ")
            else:
                values[tensor] = value
        if problems:
            raise ValueError(
                f"The state does not fit this {type(self).__name__}, which is unchanged. Build "
                "the model as it was when the state was saved.\n  " + "\n  ".join(problems)
            )
        for tensor, value in values.items():
            tensor.data = value

    # What a module can be told

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and the like on, here and in all modules inside."""
        for _, module in self.named_modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Switch dropout and the like off."""
        return self.train(False)

    def zero_grad(self) -> None:
        """Forget all gradients."""
        for parameter in self.parameters():
            leaves.set_grad(parameter, None)

    def astype(self, dtype: Any) -> Self:
        """Convert parameters and float buffers, in place."""
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"Parameters are floats, not {np.dtype(dtype)}: try np.float64.")
        with no_grad():
            for tensor in self.named_state().values():
                if tensor.dtype.kind == "f":
                    leaves.assign(tensor, ops.astype(tensor, dtype))
                    if (gradient := tensor.grad) is not None:
                        leaves.assign(gradient, ops.astype(gradient, dtype))
        return self

    # How a module shows itself

    def summary(self, *inputs: Any) -> Summary:
        """A table of the layers and their parameter counts; given an input, also their shapes."""
        return summarise(self, inputs)

    def extra_repr(self) -> str:
        """The settings to print in the parentheses."""
        return ""

    @recursive_repr()
    def __repr__(self) -> str:
        parts = [f"{name}: {_label(layer)}" for name, layer in self._layers()]
        if not parts:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = "\n".join(filter(None, [self.extra_repr(), *parts])).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"

    def _layers(self) -> list[tuple[str, Any]]:
        """What printing lists inside this module."""
        return self.named_children()


_STATE = (Parameter, Buffer)
_MEMBERS = (Module, *_STATE)
_CONTAINERS = (list, tuple, dict)


def _label(layer: Any) -> str:
    """A module as it prints, or a function's name."""
    return getattr(layer, "__name__", None) or repr(layer)
