"""Numbers, arrays, shapes and names as short text."""

from typing import Any

import numpy as np

from minigrad.nn import Module

STATISTICS = ("mean", "std", "min", "max")


def number(x: Any, digits: int = 4) -> str:
    """
    >>> number(0.123456), number(-0.0), number(1.5e-7), number(12345.6)
    ('0.1235', '0', '1.5e-7', '12346')
    """
    x = float(x) + 0.0
    if 10**digits - 1 <= abs(x) < 1e6:
        return f"{x:.0f}"
    mantissa, _, exponent = f"{x:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def is_small(shape: tuple[int, ...]) -> bool:
    """Whether a reader can take in every element."""
    if 0 in shape or len(shape) > 2:
        return False
    return len(shape) < 2 and sum(shape) <= 6 or max(shape) <= 4


@np.errstate(all="ignore")
def statistics(array: Any) -> list[str]:
    array = np.asarray(array)
    if not array.size:
        return ["-"] * len(STATISTICS)
    low, high = float(array.min()), float(array.max())
    scale = max(-low, high) or 1.0  # the squares of a vanishing gradient would underflow
    found = array.mean(dtype=float), np.divide(array, scale, dtype=float).std() * scale, low, high
    return [number(x, 3) for x in found]


def _in_full(array: Any) -> str:
    return f"[{', '.join(map(_in_full, array))}]" if np.ndim(array) else number(array)


def in_brief(array: Any) -> str:
    """All of a small array, and a summary of a large one."""
    if is_small(np.shape(array)):
        return _in_full(array)
    facts = ", ".join(map(" ".join, zip(STATISTICS, statistics(array), strict=True)))
    return f"<{shape_text(array.shape)}: {facts}>"


def shape_text(shape: tuple[int, ...]) -> str:
    return str(tuple(shape))


def counted(n: Any, noun: str) -> str:
    return f"{n:,} {noun}{'s' * bool(n != 1)}"


def printable(text: str) -> str:
    """`text` with line breaks and other control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def listed(names: list[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def kind_of(module: Module) -> str:
    """Such as "Dense(2, 3, tanh)" or "ReLU", without the modules inside it."""
    return f"{type(module).__name__}({module.extra_repr()})".removesuffix("()")
