"""Schedules: how the learning rate changes over a run.

Each `step()` moves a schedule on by one. `fit` calls it once per epoch.
"""

import math
from dataclasses import dataclass

from minigrad.optim.optimizer import Optimizer


@dataclass
class Position:
    """How far a schedule has come. The optimizer holds it, so that a checkpoint does too."""

    schedule: str
    initial_rates: list[float]
    steps: int = 0
    just_loaded: bool = False


class Schedule:
    """Subclass this and write `rate`. It starts after `warmup` steps of a linear rise."""

    def __init__(self, optimizer: Optimizer, warmup: int = 0) -> None:
        name = type(self).__name__
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{name} takes the optimizer first, not {optimizer!r:.60}.")
        if not warmup >= 0:
            raise ValueError(f"{name}: the warm-up is a number of steps, not {warmup}.")
        self.optimizer, self.warmup = optimizer, warmup
        position = getattr(optimizer, "schedule_position", None)
        if not (position and position.just_loaded and position.schedule == name):
            optimizer.schedule_position = Position(name, [])
        self._set_rates()

    def rate(self, initial: float, steps: int) -> float:
        """The learning rate, `steps` after the warm-up, of a group that began with `initial`."""
        raise NotImplementedError(f"{type(self).__name__} needs a rate method.")

    def step(self) -> None:
        """Move on, and set the learning rate of each of the optimizer's groups."""
        self.optimizer.schedule_position.steps += 1
        self._set_rates()

    def _set_rates(self) -> None:
        position, groups = self.optimizer.schedule_position, self.optimizer.param_groups
        position.just_loaded = False
        position.initial_rates += [group["lr"] for group in groups[len(position.initial_rates) :]]
        for group, initial in zip(groups, position.initial_rates, strict=True):
            if position.steps < self.warmup:
                group["lr"] = float(initial * (position.steps + 1) / (self.warmup + 1))
            else:
                group["lr"] = float(self.rate(initial, position.steps - self.warmup))


class Warmup(Schedule):
    """Rises evenly to the optimizer's rate over `steps`, and stays there."""

    def __init__(self, optimizer: Optimizer, steps: int) -> None:
        super().__init__(optimizer, warmup=steps)

    def rate(self, initial: float, steps: int) -> float:
        return initial


class StepLR(Schedule):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, *, warmup: int = 0
    ) -> None:
        if not (step_size >= 1 and gamma >= 0):
            raise ValueError(
                f"StepLR needs step_size >= 1 and gamma >= 0, not {step_size} and {gamma}."
            )
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, warmup)

    def rate(self, initial: float, steps: int) -> float:
        return initial * self.gamma ** (steps // self.step_size)


class CosineAnnealingLR(Schedule):
    """Falls along half a cosine to `eta_min` in `T_max` steps, and stays there."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, *, warmup: int = 0
    ) -> None:
        if not (T_max >= 1 and eta_min >= 0):
            raise ValueError(
                f"CosineAnnealingLR needs T_max >= 1 and eta_min >= 0, not {T_max} and {eta_min}."
            )
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, warmup)

    def rate(self, initial: float, steps: int) -> float:
        left = (1 + math.cos(math.pi * min(steps / self.T_max, 1))) / 2
        return self.eta_min + (initial - self.eta_min) * left
