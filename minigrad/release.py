"""Frees the graphs of past training steps, even when their losses are kept.

A node is released when a backward pass has been through it, and a parameter that it depends on
has changed since it was computed. That happens as the next backward pass begins, so the latest
graph can always be drawn. A released node keeps its value and forgets how it was computed.
"""

import threading
import weakref

from minigrad.graph import NO_PARAMS, Node


class History(threading.local):
    """The nodes that this thread's earlier passes walked."""

    def __init__(self) -> None:
        self._nodes: list[weakref.ref[Node]] = []  # each after its operands
        self._survivors = 0

    def remember(self, nodes: list[Node]) -> None:
        self._nodes += map(weakref.ref, nodes)

    def release_outdated(self) -> None:
        # Looking at many kept nodes again after every small pass would take quadratic time.
        if self._survivors > 500 + 16 * (len(self._nodes) - self._survivors):
            return
        kept: dict[Node, weakref.ref[Node]] = {}
        for ref in self._nodes:
            node = ref()
            if node is None or node._op is None or node in kept or is_released(node):
                continue
            if _is_outdated(node):
                node._operands, node._receivers, node._params = (), (), NO_PARAMS
                node._saved = node._grad = node._scope = None
                node._name = node._name if isinstance(node._name, str) else None
            else:
                kept[node] = ref
        self._nodes, self._survivors = list(kept.values()), len(kept)


walked = History()


def is_released(node: Node) -> bool:
    return node._saved is None


def _is_outdated(node: Node) -> bool:
    for position in node._receivers:
        operand = node._operands[position]
        if is_released(operand) or (operand._op is None and operand._assigned > node._order):
            return True
    return False


def released_error(node: Node) -> RuntimeError:
    assert node._op is not None
    return RuntimeError(
        f"The backward pass reached the result of a {node._op.name} from an earlier training "
        "step. Its parameters have changed since, so its graph was released. If you carry a "
        "value from step to step, such as a recurrent state, keep `state.detach()` instead. "
        "Otherwise compute the loss again."
    )
