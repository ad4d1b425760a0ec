"""`functional_call`: a module as a function of its parameters, which the transforms need."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from minigrad import ops
from minigrad.functions.arguments import as_float_tensor
from minigrad.nn.module import Module
from minigrad.nn.parameter import Buffer, Parameter
from minigrad.tensor import Tensor, as_tensor

_swapping = threading.RLock()  # two calls at once could each put back the other's values


def functional_call(model: Module, params: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
    """`model(*args, **kwargs)`, with the values in `params` in place of the model's own.

    `params` has the names of `state_dict()`: all of them, or some. Gradients flow to the values
    given for parameters. Those given for buffers are constants, and changes to them are dropped.
    A tied parameter given under several names takes their mean, so each gets an equal share.

    The values stand in the model's attributes until the call returns, so no other thread should
    call the model meanwhile.
    """
    if not isinstance(model, Module) or not isinstance(params, Mapping):
        raise TypeError(
            "functional_call takes a module, a dict such as model.state_dict(), and the module's "
            f"inputs, but got a {type(model).__name__} and a {type(params).__name__}."
        )
    with _swapping:
        substitutes = _substitutes(model.named_state(), params)
        undo: list[Callable[[], None]] = []
        try:
            _swapped(model, substitutes, undo, set())
            return model(*args, **kwargs)
        finally:
            for put_back in reversed(undo):
                put_back()


def _substitutes(own: dict[str, Tensor], params: Mapping[str, Any]) -> dict[Tensor, Tensor]:
    given = defaultdict(list)
    for name, value in params.items():
        if name not in own:
            raise ValueError(f"functional_call: the model has no {name!r}. It has {list(own)}.")
        value = as_tensor(value) if isinstance(own[name], Buffer) else as_float_tensor(value)
        if value.shape != own[name].shape:
            raise ValueError(
                f"functional_call: {name} has shape {value.shape}, but the model's has "
                f"{own[name].shape}. For a stack of models, map over the stack with mg.vmap."
            )
        given[own[name]].append(value)
    return {tensor: _standing_for(tensor, values) for tensor, values in given.items()}


def _standing_for(tensor: Tensor, values: list[Tensor]) -> Tensor:
    if isinstance(tensor, Buffer):
        return Buffer(values[0], tensor.dtype)
    first, *others = values
    stand_in = sum(others, first) / len(values) if others else ops.identity(first)
    stand_in.name = tensor.name
    stand_in.__class__ = Parameter  # so that `parameters()` finds it during the call
    return stand_in


def _swapped(value: Any, substitutes: dict[Tensor, Tensor], undo: list[Any], seen: set[int]) -> Any:
    """What should stand where `value` does. Modules, lists and dicts are changed in place."""
    if isinstance(value, Tensor):
        return substitutes.get(value, value)
    if isinstance(value, tuple):
        items = [_swapped(item, substitutes, undo, seen) for item in value]
        unchanged = all(new is old for new, old in zip(items, value, strict=True))
        return value if unchanged else tuple.__new__(type(value), items)
    if isinstance(value, Module | list | dict) and id(value) not in seen:
        seen.add(id(value))
        holder: Any = vars(value) if isinstance(value, Module) else value
        for key, old in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
            new = _swapped(old, substitutes, undo, seen)
            if new is not old:
                undo.append(partial(holder.__setitem__, key, old))
                holder[key] = new
    return value
