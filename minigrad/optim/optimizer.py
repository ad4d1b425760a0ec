"""What all optimizers share: parameter groups, settings, state, and spending gradients."""

from __future__ import annotations

import numbers
from collections import defaultdict
from collections.abc import Iterable
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy import ndarray

from minigrad import leaves, ops
from minigrad.graph import PYTHON_NUMBERS, Value, as_operand, leaf, no_grad, tapes, value_of
from minigrad.optim.packing import LARGEST, Pack
from minigrad.tensor import Tensor

State = dict[str, Value]


class Optimizer:
    """Subclass this and write `update`.

    >>> class SignDescent(Optimizer):
    ...     def __init__(self, params, lr=0.01):
    ...         super().__init__(params, lr=lr)
    ...     def update(self, weight, grad, state, lr):
    ...         return weight - lr * np.sign(grad)

    `params` holds tensors, or groups such as `{"params": [...], "lr": 0.1}`. Each setting is
    also an attribute: `optimizer.lr` reads the first group's, and assigning sets every group's.
    """

    def __init__(self, params: Iterable[Any], **settings: Any) -> None:
        if isinstance(params, Tensor | dict) or hasattr(params, "parameters"):
            raise TypeError(
                f"An optimizer takes a list of tensors, not a {type(params).__name__}. Pass "
                "model.parameters() or [tensor]."
            )
        self.defaults = settings
        self.param_groups: list[dict[str, Any]] = []
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        self._packs: dict[int, Pack] = defaultdict(Pack)  # by the group's position
        params = list(params)
        for group in params if params and isinstance(params[0], dict) else [{"params": params}]:
            self.add_param_group(group)

    def update(self, weight: Value, grad: Value, state: State, *args: Any, **kwargs: Any) -> Value:
        """Return one parameter's new value. The group's settings come as keyword arguments.

        `state` is a dict that is kept for this parameter from step to step. Write with
        operators and NumPy functions, and never into an array: `v = v + g`, not `v += g`.
        """
        raise NotImplementedError(f"{type(self).__name__} needs an update method.")

    def check(self, settings: dict[str, Any]) -> None:
        """Raise if a group's settings make no sense."""
        for name in ("lr", "momentum", "weight_decay", "eps"):
            if not isinstance(settings.get(name, 0), numbers.Real | Tensor):
                raise TypeError(
                    f"{type(self).__name__}: {name} must be a number, not {settings[name]!r}. "
                    "Convert it with float()."
                )
            if name in settings and not 0 <= settings[name] < np.inf:
                raise ValueError(
                    f"{type(self).__name__}: {name} must be 0 or more, not {settings[name]}. "
                    "A step goes against the gradient by itself, so no sign is needed."
                )

    def add_param_group(self, group: dict[str, Any]) -> None:
        """Train more parameters, with settings of their own where `group` gives some."""
        if unknown := [name for name in group if name not in (*self.defaults, "params")]:
            raise ValueError(
                f"{type(self).__name__} has no setting {unknown[0]!r}. "
                f"It has {', '.join(self.defaults)}."
            )
        if "params" not in group:
            raise ValueError('A group lists its tensors: {"params": [...], "lr": 0.1}.')
        given = [group["params"]] if isinstance(group["params"], Tensor) else list(group["params"])
        for parameter in given:
            if not isinstance(parameter, Tensor) or parameter.op is not None:
                raise TypeError(
                    "An optimizer can only change leaf tensors, such as those of "
                    f"model.parameters(), not {parameter!r:.80}."
                )
        if not given:
            raise ValueError("The optimizer got no parameters. Wrap weights in nn.Parameter.")
        if set(given) & set(self.parameters()):
            raise ValueError("A parameter stands in two groups. Keep it in one.")
        settings = {name: _plain(value) for name, value in {**self.defaults, **group}.items()}
        self.check(settings)
        # A tied weight that is listed twice is still one weight.
        self.param_groups.append({**settings, "params": list(dict.fromkeys(given))})

    def parameters(self) -> list[Tensor]:
        """The parameters of all groups."""
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self) -> None:
        """Forget all gradients. Not needed after `step()`, which spends them."""
        for parameter in self.parameters():
            leaves.set_grad(parameter, None)

    def step(self) -> None:
        """Update each parameter whose gradient this optimizer has not applied yet."""
        # Nothing changes until every update is known, so an error leaves the model whole.
        stepped: list[Tensor] = []
        values: dict[Tensor, Value] = {}
        states: dict[Tensor, dict[str, Tensor]] = {}
        for index, group in enumerate(self.param_groups):
            settings = {name: group[name] for name in self.defaults}
            if tapes():
                settings = {name: _heard(group, name, value) for name, value in settings.items()}
            grads = leaves.grads_for(self, group["params"])
            stepped += grads
            values |= self._updated_together(self._packs[index], grads, settings)
            for parameter in filterfalse(values.__contains__, grads):
                states[parameter] = self._update(parameter, grads[parameter], settings, values)
        if not stepped:
            raise RuntimeError(
                "step() has no gradient to apply. Call loss.backward() before each step, and "
                "zero_grad() before that, not in between. If you did, the loss does not depend "
                "on this optimizer's parameters."
            )
        for tensor, value in values.items():
            leaves.assign(tensor, value)
        for parameter in stepped:
            leaves.spend(parameter)
        leaves.rounds.current.optimizers |= {id(self)}
        for parameter, state in states.items():
            if state:
                self.state.setdefault(parameter, {}).update(state)

    def _update(
        self, parameter: Tensor, grad: Value, settings: dict[str, Any], values: dict[Tensor, Value]
    ) -> dict[str, Tensor]:
        """Note the new weight and state in `values`. Return tensors for new kinds of state."""
        old, kept = parameter._value, self.state.get(parameter, {})
        if old.dtype == np.float16:  # its squares and a small eps would round to 0
            grad = ops.astype(grad, np.float32)
        if tapes():  # they hear only what happens to nodes
            state = {name: tensor.detach() for name, tensor in kept.items()}
            with no_grad():
                weight = self.update(parameter.detach(), as_operand(grad), state, **settings)
        else:
            state, grad = {name: tensor._value for name, tensor in kept.items()}, value_of(grad)
            # Graphs and earlier readers share these two, so `weight -= ...` must not reach them.
            old.setflags(False)
            grad.setflags(False)
            weight = self.update(old, grad, state, **settings)
        if getattr(weight, "shape", None) != old.shape:
            raise ValueError(
                f"{type(self).__name__}.update must return the new weight, of shape "
                f"{old.shape}, but returned {weight!r:.60}."
            )
        values[parameter] = weight if weight.dtype == old.dtype else ops.astype(weight, old.dtype)
        added = {}
        for name, value in state.items():
            if name not in kept:
                added[name] = leaf(value_of(value))
            values[kept[name] if name in kept else added[name]] = value
        return added

    def _updated_together(
        self, pack: Pack, grads: dict[Tensor, Value], settings: dict[str, Any]
    ) -> dict[Tensor, Value]:
        """A short cut for the small parameters; see packing.py."""
        update = self.update
        if tapes() or not hasattr(update, "is_elementwise"):
            return {}
        small = {
            parameter: grad
            for parameter, grad in grads.items()
            if type(grad) is ndarray and grad.ndim and grad.size <= LARGEST
        }
        return pack.updated(update, small, self.state, settings) if len(small) > 1 else {}

    def __getattr__(self, name: str) -> Any:
        if name in self.__dict__.get("defaults", ()):
            return _heard(self.param_groups[0], name, self.param_groups[0][name])
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__dict__.get("defaults", ()):
            super().__setattr__(name, value)
            return
        for group in self.param_groups:
            self.check({**group, name: value})
        for group in self.param_groups:
            group[name] = _heard(group, name, _plain(value), replaces=True)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in self.defaults)
        return f"{type(self).__name__}({settings})"


def _heard(group: dict[str, Any], name: str, value: Any, replaces: bool = False) -> Any:
    """Tell the tapes about a setting, so that a compiled step can follow its changes."""
    for tape in tapes():
        value = tape.setting(group, name, value, replaces)
    return value


def _plain(setting: Any) -> Any:
    """A Python float, unlike a NumPy one, does not widen float32 weights."""
    if isinstance(setting, list | tuple):
        return type(setting)(map(_plain, setting))
    if isinstance(setting, numbers.Real) and type(setting) not in PYTHON_NUMBERS:
        return setting.item() if isinstance(setting, np.generic) else float(setting)
    return setting
