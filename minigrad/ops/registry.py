"""The list of all primitives, and the short ways to declare one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from minigrad.graph import Family, Op, Rule

# The tests run over this, so a new op is checked without anyone remembering to.
REGISTRY: dict[str, Op] = {}

_BROADCASTING = (
    "Shapes are matched from the right, and each pair of lengths must be equal or hold a 1: "
    "reshape or transpose one operand."
)


def is_registered(op: Op) -> bool:
    """Whether `op` is one of ours. A user's op may have the same name, and do anything."""
    return REGISTRY.get(op.name) is op


def primitive(
    name: str,
    forward: Callable[..., Any],
    *rules: Rule | None,
    family: Family = Family.OTHER,
    composite: bool = False,
    advice: str = "",
) -> Op:
    """Declare an op, with one rule per operand. Without rules it carries no gradient."""
    REGISTRY[name] = Op(name, forward, rules, family, composite, advice=advice)
    return REGISTRY[name]


def elementwise(
    name: str, forward: Callable[..., Any], *rules: Rule | None, composite: bool = False
) -> Op:
    """Declare an op that broadcasts. Its rules ignore that: the backward pass undoes it."""
    advice = _BROADCASTING if len(rules) != 1 else ""
    return primitive(
        name, forward, *rules, family=Family.ELEMENTWISE, composite=composite, advice=advice
    )


class _RulePerPosition:
    """The endless list of rules of a variadic op: `rule(position, g, out, **params)`."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def __getitem__(self, position: int) -> Rule:
        return partial(self.rule, position)

    def __iter__(self) -> Iterator[Rule]:
        return map(self.__getitem__, itertools.count())


def variadic(name: str, forward: Callable[..., Any], rule: Rule, advice: str = "") -> Op:
    """Declare a linear op of any number of operands.

    Its rule gets a position instead of the operands. Handing all n of them to each of n rules
    would take n squared steps.
    """
    rules = _RulePerPosition(rule)
    REGISTRY[name] = Op(name, forward, rules, Family.LINEAR, variadic=True, advice=advice)
    return REGISTRY[name]
