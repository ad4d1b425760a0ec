"""Frees the graphs of past training steps, even when their losses are kept.

A node is released when a backward pass has been through it, and a parameter that it depends on
has changed since it was computed. That happens as the next backward pass begins, so the latest
graph can always be drawn. A released node keeps its value and forgets how it was computed.
"""

import threading
import weakref

from minigrad.graph import NO_PARAMS, Node


class _Walked(threading.local):
    def __init__(self) -> None:
        self.nodes: list[weakref.ref[Node]] = []  # each after its operands
        self.length_at_last_sweep = 0


_walked = _Walked()
_up_to_date_threads: set[int] = set()  # those that have swept since the last assignment


def note_assignment() -> None:
    _up_to_date_threads.clear()


def remember(nodes: list[Node]) -> None:
    _walked.nodes += map(weakref.ref, nodes)


def release_outdated() -> None:
    # Without an assignment nothing can be outdated, and a sweep only drops dead references.
    thread = threading.get_ident()
    if thread in _up_to_date_threads and len(_walked.nodes) <= 2 * _walked.length_at_last_sweep:
        return
    _up_to_date_threads.add(thread)
    kept: dict[Node, weakref.ref[Node]] = {}
    for ref in _walked.nodes:
        node = ref()
        if node is None or node._op is None or node in kept or is_released(node):
            continue
        if _is_outdated(node):
            node._operands, node._receivers, node._params = (), (), NO_PARAMS
            node._saved = node._grad = node._scope = None
            node._name = node._name if isinstance(node._name, str) else None
        else:
            kept[node] = ref
    _walked.nodes, _walked.length_at_last_sweep = list(kept.values()), len(kept)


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
