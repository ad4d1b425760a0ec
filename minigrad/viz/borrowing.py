"""Ways to run somebody's model, and hand it back as it was."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from minigrad.nn import Module
from minigrad.ops.random import generator


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Put a module in eval mode for a block. A plain function has no mode."""
    modules = model.named_modules() if isinstance(model, Module) else []
    in_training = [module for _, module in modules if module.training]
    for module in in_training:
        module.training = False
    try:
        yield
    finally:
        for module in in_training:
            module.training = True


@contextmanager
def keeping_random_stream() -> Iterator[None]:
    """After the block, random numbers go on as if it had drawn none."""
    state = generator().bit_generator.state
    try:
        yield
    finally:
        generator().bit_generator.state = state


@contextmanager
def evaluating_what_runs() -> Iterator[list[Module]]:
    """Put each module in eval mode as soon as the block calls it, or one of its methods.

    Nothing else tells which modules `lambda x: model.encode(x)` uses. The list that this gives
    fills up with the outermost ones.
    """
    modules: list[Module] = []
    known: set[int] = set()

    def on_event(frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        is_public = code.co_name == "__call__" or not code.co_name.startswith("_")
        if event == "call" and code.co_argcount and is_public:
            owner = frame.f_locals.get(code.co_varnames[0])
            if isinstance(owner, Module) and id(owner) not in known:
                modules.append(owner)
                known.update(id(module) for _, module in owner.named_modules())
                switched.enter_context(evaluating(owner))

    profiler: Any = sys.getprofile()
    with ExitStack() as switched:
        sys.setprofile(on_event)
        try:
            yield modules
        finally:
            sys.setprofile(profiler if callable(profiler) else None)
            if profiler is not None and not callable(profiler):  # cProfile, before Python 3.12
                profiler.enable()
