"""The backward pass: the chain rule, applied from the result back to the leaves.

Nodes are visited in reverse topological order. So by the time a node hands its gradient to its
operands, every consumer of that node has added its share, and the gradient is complete.
"""

from collections.abc import Callable, Container
from typing import Any, NamedTuple

import numpy as np

from minigrad import leaves, masks, ops, release
from minigrad.graph import Node, Value, leaf, no_grad, tapes, topological_order, value_of
from minigrad.ops import Patches


class Edge(NamedTuple):
    """One application of the chain rule, as told to an observer of the pass."""

    node: Node
    position: int  # which of the node's operands receives
    gradient: Value  # the node's own
    mask: Value | None  # see masks.py
    from_rule: Value
    contribution: Value  # `from_rule` in the operand's shape and dtype
    total: Value  # all that the operand has received so far


@np.errstate(all="ignore")  # a slope may be infinite on a branch that nobody chose
def backpropagate(
    order: list[Node],
    seeds: dict[Node, Value],
    wanted: Container[Node] | None = None,
    on_tensors: bool = False,
    observe: Callable[[Edge], None] | None = None,
) -> dict[Node, Value]:
    """Carry `seeds` back through the nodes of `order`, and return every gradient.

    Gradients flow into the `wanted` nodes; by default, into all that require one. The rules
    run on arrays, or `on_tensors`, which makes each gradient a graph of its own.
    """
    gradients = dict(seeds)
    branch_masks: masks.Masks = {}
    for node in reversed(order):
        g = gradients.get(node)
        if type(g) is Patches:
            g = gradients[node] = g.dense()
        op, saved, params = node._op, node._saved, node._params
        if op is None or g is None:
            continue
        if saved is None:
            raise release.released_error(node)
        out, operands = (node, operands_as_they_were(node)) if on_tensors else (node._value, saved)
        arguments = (g, out) if op.variadic else (g, out, *operands)
        node_mask = ops.dense(branch_masks.pop(node, None)) if branch_masks else None

        for position, operand in enumerate(node._operands):
            if not (isinstance(operand, Node) and operand._requires_grad):
                continue
            rule = op.rules[position]
            if rule is None or (wanted is not None and operand not in wanted):
                continue
            from_rule = rule(*arguments, **params) if params else rule(*arguments)

            earlier, like, mask = gradients.get(operand), saved[position], None
            if branch_masks or node_mask is not None or op is ops.where:
                mask = masks.edge_mask(op, position, node_mask, out, arguments[2:], params)
                from_rule = masks.silence(op, from_rule, mask)
                if operand._op is not None:
                    fitted = None if mask is None else fit_shape(mask, like.shape)
                    masks.merge(branch_masks, operand, fitted, is_first=earlier is None)

            contribution = from_rule
            if not type(contribution) is type(like) is np.float64:  # scalars need no fitting
                if contribution.shape != like.shape:
                    contribution = fit_shape(contribution, like.shape)
                if contribution.dtype != like.dtype:
                    contribution = ops.astype(ops.dense(contribution), like.dtype)
            gradients[operand] = contribution if earlier is None else earlier + contribution
            if observe:
                observe(Edge(node, position, g, mask, from_rule, contribution, gradients[operand]))
    return gradients


def fit_shape(gradient: Value, shape: tuple[int, ...]) -> Value:
    """Undo broadcasting: an element that was used many times gets the sum of its gradients.

    A bias of shape (3,) added to 5 rows receives a gradient of shape (5, 3); summing over the
    rows gives (3,). A gradient that is too small, such as a sum's, is stretched instead.
    """
    added = len(gradient.shape) - len(shape)
    if added > 0:
        gradient = ops.sum(gradient, axis=tuple(range(added)), keepdims=False)
    if gradient.shape != shape:
        own = shape[len(shape) - gradient.ndim :]
        stretched = tuple(i for i, n in enumerate(gradient.shape) if own[i] == 1 and n != 1)
        if stretched:
            gradient = ops.sum(gradient, axis=stretched, keepdims=True)
    return gradient if gradient.shape == shape else ops.broadcast_to(gradient, shape=shape)


def operands_as_they_were(node: Node) -> list[Value]:
    """The operands as nodes. One that was assigned since gets a stand-in with its old value."""
    return [
        operand if value_of(operand) is old else _stand_in(operand, old)
        for operand, old in zip(node._operands, node._saved, strict=True)
    ]


def _stand_in(operand: Node, old: Any) -> Node:
    node = leaf(old, operand._requires_grad)
    node._op, node._operands, node._saved = ops.identity, (operand,), [old]
    for tape in tapes():
        tape.record(node, ops.identity, node._operands, node._saved, node._params)
    return node


def backward(root: Node, seed: Value) -> None:
    """Run a pass from `root`, and leave its results in `.grad`."""
    release.release_outdated()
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
    release.remember(order)
    leaves.begin_round()
    leaves.accumulate(of_leaves)
