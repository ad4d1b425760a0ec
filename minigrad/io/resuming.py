"""The part of a checkpoint that lets training go on: optimizer, schedule and random state."""

import copy
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from minigrad import leaves
from minigrad.graph import PYTHON_NUMBERS, leaf
from minigrad.nn.module import Module
from minigrad.ops.random import generator
from minigrad.optim.optimizer import Optimizer
from minigrad.optim.schedules import Position
from minigrad.tensor import Tensor

PREFIX = "optimizer/"


def _names(model: Module, optimizer: Optimizer) -> dict[Tensor, str]:
    """The optimizer's tensors under the model's names. One from elsewhere gets a number."""
    in_model: dict[Tensor, str] = {p: name for name, p in model.named_parameters()}
    return {p: in_model.get(p, f"#{i}") for i, p in enumerate(optimizer.parameters())}


def _is_plain(setting: Any) -> bool:
    if isinstance(setting, tuple | list):
        return all(map(_is_plain, setting))
    return setting is None or isinstance(setting, int | float | str)


def describe(model: Module, optimizer: Optimizer) -> tuple[dict[str, Any], str]:
    """The arrays to store, and all else as JSON."""
    names = _names(model, optimizer)
    arrays = {PREFIX + name: p.numpy() for p, name in names.items() if name.startswith("#")}
    states: dict[str, dict[str, Any]] = {name: {} for name in names.values()}
    for parameter, name in names.items():
        for key, tensor in optimizer.state.get(parameter, {}).items():
            is_number = type(tensor._value) in PYTHON_NUMBERS
            states[name][key] = tensor._value if is_number else None
            if not is_number:
                arrays[f"{PREFIX}{name}/{key}"] = tensor.numpy()
    groups = [
        {key: group[key] for key in optimizer.defaults if _is_plain(group[key])}
        | {"params": [names[parameter] for parameter in group["params"]]}
        for group in optimizer.param_groups
    ]
    position = getattr(optimizer, "schedule_position", None)
    description = {
        "optimizer": type(optimizer).__name__,
        "groups": groups,
        "state": states,
        "schedule": position and [position.schedule, position.initial_rates, position.steps],
        "random": generator().bit_generator.state,
    }
    return arrays, json.dumps(description)


def prepare(
    model: Module, optimizer: Optimizer, arrays: dict[str, np.ndarray], text: str
) -> Callable[[], None]:
    """Check what `describe` wrote against `optimizer`, and return the function that applies it."""
    names = _names(model, optimizer)
    try:
        saved = json.loads(text)
        if differences := _differences(saved, optimizer, names, arrays):
            raise ValueError(
                "The optimizer does not fit, and nothing has changed. Build it as it was when the "
                "file was saved, or load without it.\n  " + "\n  ".join(differences)
            )
        settings = [_settings(optimizer, group) for group in saved["groups"]]
        for group, new in zip(optimizer.param_groups, settings, strict=True):
            optimizer.check(group | new)
        values = {p: arrays[PREFIX + name] for p, name in names.items() if name.startswith("#")}
        states = {
            parameter: {
                key: _like(parameter, arrays[f"{PREFIX}{name}/{key}"]) if number is None else number
                for key, number in saved["state"][name].items()
            }
            for parameter, name in names.items()
        }
        position = saved["schedule"] and replace(Position(*saved["schedule"]), just_loaded=True)
        random_state = copy.copy(generator().bit_generator).state = saved["random"]
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise ValueError(f"Its optimizer is damaged ({error!r}). Load it without one.") from None

    def resume() -> None:
        for group, new in zip(optimizer.param_groups, settings, strict=True):
            group.update(new)
        for parameter, value in values.items():
            parameter.data = value
        for parameter, state in states.items():
            old = optimizer.state.pop(parameter, {})
            for key, value in state.items():  # the same tensors, which compiled code may hold
                tensor = old[key] if key in old else leaf(value)
                leaves.assign(
                    optimizer.state.setdefault(parameter, {}).setdefault(key, tensor), value
                )
        if position:
            optimizer.schedule_position = position
        optimizer.zero_grad()
        generator().bit_generator.state = random_state

    return resume


def _like(parameter: Tensor, array: np.ndarray) -> Any:
    return (array.astype(parameter.dtype, copy=False) if array.dtype.kind == "f" else array)[()]


def _settings(optimizer: Optimizer, group: dict[str, Any]) -> dict[str, Any]:
    own = {key: group[key] for key in optimizer.defaults if key in group}
    return {key: tuple(value) if type(value) is list else value for key, value in own.items()}


def _differences(
    saved: Any, optimizer: Optimizer, names: dict[Tensor, str], arrays: dict[str, np.ndarray]
) -> list[str]:
    found = []
    if saved["optimizer"] != type(optimizer).__name__:
        found.append(f"the file has {saved['optimizer']}, not {type(optimizer).__name__}")
    position = getattr(optimizer, "schedule_position", None)
    if position and saved["schedule"] and saved["schedule"][0] != position.schedule:
        found.append(f"the file's schedule is {saved['schedule'][0]}, not {position.schedule}")
    if len(saved["groups"]) != len(optimizer.param_groups):
        return [*found, f"it has {len(saved['groups'])} groups, not {len(optimizer.param_groups)}"]
    for number, ours in enumerate(optimizer.param_groups):
        there = set(saved["groups"][number]["params"])
        here = {names[parameter] for parameter in ours["params"]}
        found += [f"{name} is in group {number} only in the file" for name in sorted(there - here)]
        found += [
            f"{name} is missing from the file's group {number}" for name in sorted(here - there)
        ]
    for parameter, name in names.items():
        if (shape := arrays.get(PREFIX + name, parameter).shape) != parameter.shape:
            found.append(f"parameter {name} has shape {shape}, not {parameter.shape}")
    return found
