"""`draw`: chooses the picture that suits a tensor, a model or a program.

graphs.py draws a graph once folding.py has made it fit, and programs.py turns a program into such
a graph. networks.py draws a stack of Dense layers as neurons, and modules.py any other model.
All write DOT in the manner of style.py, and picture.py renders it.
"""

from typing import Any

from minigrad import nn
from minigrad.program import Program
from minigrad.tensor import Tensor
from minigrad.viz.drawing.folding import MAX_NODES, Fold, fold_graph
from minigrad.viz.drawing.graphs import graph_source
from minigrad.viz.drawing.modules import modules_source
from minigrad.viz.drawing.networks import columns_of, network_source
from minigrad.viz.drawing.picture import Picture
from minigrad.viz.drawing.programs import program_view
from minigrad.viz.reading.snapshot import take_snapshot


def draw(
    subject: Any, *, fold: Fold = False, max_nodes: int = MAX_NODES, direction: str | None = None
) -> Picture:
    """A picture of a tensor's graph, of a model, or of a jitted function's program.

    In a graph, `fold` closes layers into one box each: all of them with True, or those with the
    given names or classes, such as ["encoder", "Dense"]. A graph of more than `max_nodes` is
    folded until it fits. `direction` is "LR" (across) or "TB" (downwards).
    """
    if isinstance(subject, nn.Module):
        if fold or direction:
            raise ValueError("fold and direction are for graphs: mg.draw(model(x), fold=True).")
        columns = columns_of(subject)
        return Picture(network_source(columns) if columns else modules_source(subject, max_nodes))
    if isinstance(subject, Program):
        return Picture(graph_source(program_view(subject, fold, max_nodes), direction))
    if isinstance(subject, tuple | list):
        raise TypeError(
            f"draw takes one Tensor, not a {type(subject).__name__}. Pick one, as in "
            "mg.draw(results[0]), or draw what is computed from them all, such as the loss."
        )
    if not isinstance(subject, Tensor):
        raise TypeError(
            f"draw takes a Tensor, a Module or a Program, not a {type(subject).__name__}. Pass "
            "the result itself, such as the loss, without .item() or .numpy(). Of a jitted "
            "function, pass step.program."
        )
    snapshot = take_snapshot(subject)
    return Picture(graph_source(fold_graph(snapshot.entries, fold, max_nodes), direction), snapshot)
