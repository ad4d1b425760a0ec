"""Ways to run somebody's model, and hand it back as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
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
