"""The backward pass: the chain rule, applied from the result back to the leaves.

Nodes are visited in reverse topological order. So by the time a node hands its gradient to its
operands, every consumer of that node has added its share, and the gradient is complete.
"""

from collections.abc import Callable, Container
from functools import lru_cache
from typing import Any, NamedTuple

from numpy import errstate, float64

from minigrad import leaves, masks, ops, release
from minigrad.graph import Node, Value, leaf, no_grad, tapes, topological_order, value_of
from minigrad.ops import Patches

Shape = tuple[int, ...]


class Edge(NamedTuple):
    """One application of the chain rule, as told to an observer of the pass."""

    node: Node
    position: int  # which of the node's operands receives
    gradient: Value  # the node's own
    mask: Value | None  # see masks.py
    from_rule: Value
    contribution: Value  # `from_rule` in the operand's shape and dtype
    total: Value  # all that the operand has received so far


@errstate(all="ignore")  # a slope may be infinite on a branch that nobody chose
def backpropagate(
    order: list[Node],
    seeds: dict[Node, Value],
    wanted: Container[Node] | None = None,
    on_tensors: bool = False,
    observe: Callable[[Edge], None] | None = None,
    keep: Container[Node] | None = None,
) -> dict[Node, Value]:
    """Carry `seeds` back through the nodes of `order`, and return every gradient.

    Gradients flow into the `wanted` nodes; by default, into all that require one. The rules
    run on arrays, or `on_tensors`, which makes each gradient a graph of its own. With `keep`,
    other computed nodes' gradients are freed once they have been passed on.
    """
    gradients = dict(seeds)
    branch_masks: masks.Masks = {}
    for node in reversed(order):
        op, g = node._op, gradients.get(node)
        if type(g) is Patches:
            g = gradients[node] = g.dense()
        if op is None or g is None:
            continue
        if keep is not None and node not in keep:
            del gradients[node]
        saved, params = node._saved, node._params
        if saved is None:
            raise release.released_error(node)
        out, operands = (node, operands_as_they_were(node)) if on_tensors else (node._value, saved)
        arguments = (g, out) if op.variadic else (g, out, *operands)
        in_branch, mask = False, None
        if branch_masks or op is ops.where:
            in_branch, node_mask = True, ops.dense(branch_masks.pop(node, None))

        for position in node._receivers:
            operand, rule = node._operands[position], op.rules[position]
            if not rule or not (operand._requires_grad if wanted is None else operand in wanted):
                continue
            from_rule = rule(*arguments, **params) if params else rule(*arguments)

            like = saved[position]
            if in_branch:
                mask = masks.edge_mask(op, position, node_mask, out, arguments[2:], params)
                from_rule = masks.silence(op, from_rule, mask)
                if operand._op is not None:
                    fitted = None if mask is None else fit_shape(mask, like.shape)
                    masks.merge(branch_masks, operand, fitted, is_first=operand not in gradients)

            contribution = from_rule
            if not type(contribution) is type(like) is float64:  # scalars need no fitting
                if contribution.shape != like.shape:
                    contribution = fit_shape(contribution, like.shape)
                if contribution.dtype != like.dtype:
                    contribution = ops.astype(ops.dense(contribution), like.dtype)
            total = gradients[operand] + contribution if operand in gradients else contribution
            gradients[operand] = total
            if observe:
                observe(Edge(node, position, g, mask, from_rule, contribution, total))
    return gradients


def fit_shape(gradient: Value, shape: Shape) -> Value:
    """Undo broadcasting: an element that was used many times gets the sum of its gradients.

    A bias of shape (3,) added to 5 rows receives a gradient of shape (5, 3); summing over the
    rows gives (3,). A gradient that is too small, such as a sum's, is stretched instead.
    """
    added, stretched = _broadcast_axes(gradient.shape, shape)
    if added:
        gradient = ops.sum(gradient, axis=added, keepdims=False)
    if stretched:
        gradient = ops.sum(gradient, axis=stretched, keepdims=True)
    return gradient if gradient.shape == shape else ops.broadcast_to(gradient, shape=shape)


@lru_cache(maxsize=1024)
def _broadcast_axes(result: Shape, operand: Shape) -> tuple[Shape, Shape]:
    """The axes that broadcasting added on the left, and which of the rest it stretched from 1."""
    shared = min(len(result), len(operand))
    lengths = zip(result[len(result) - shared :], operand[len(operand) - shared :], strict=True)
    stretched = tuple(axis for axis, (n, own) in enumerate(lengths) if own == 1 and n != 1)
    return tuple(range(len(result) - shared)), stretched


def operands_as_they_were(node: Node) -> list[Value]:
    """The operands as nodes. One that was assigned since gets a stand-in with its old value."""
    return [
        operand if value_of(operand) is old else stand_in(operand, old)
        for operand, old in zip(node._operands, node._saved, strict=True)
    ]


def stand_in(operand: Node, old: Any) -> Node:
    node = leaf(old, operand._requires_grad)
    node._op, node._operands, node._saved, node._receivers = ops.identity, (operand,), [old], [0]
    for tape in tapes():
        tape.record(node, ops.identity, node._operands, node._saved, node._params)
    return node


def backward(root: Node, seed: Value) -> None:
    """Run a pass from `root`, and leave its results in `.grad`."""
    release.walked.release_outdated()
    order = topological_order([root])
    if tapes():  # they hear only what happens to nodes
        with no_grad():
            gradients = backpropagate(order, {root: seed}, on_tensors=True)
    else:
        gradients = backpropagate(order, {root: value_of(seed)})

    of_leaves = {}
    for node, gradient in gradients.items():
        if node._op is None:
            of_leaves[node] = gradient
        else:
            node._grad = gradient
    release.walked.remember(order)
    leaves.begin_round()
    leaves.accumulate(of_leaves)
