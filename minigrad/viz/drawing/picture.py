"""A picture: DOT text that Graphviz turns into SVG, PNG or PDF, and the style they all share."""

import html
import os
import re
import threading
from pathlib import Path
from typing import Any

import graphviz

from minigrad.tensor import Tensor
from minigrad.viz.reading.entries import Remembered
from minigrad.viz.reading.snapshot import Snapshot
from minigrad.viz.wording import printable

# The hues are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = {
    "ink": "#1f2933", "faint": "#616e7c", "line": "#7b8794", "gradient": "#b84a00",
    "parameter": "#dcecf9", "parameter-line": "#0072b2",
    "input": "#fdf3c4", "input-line": "#a87900",
    "constant": "#eceef1", "constant-line": "#b6bec7",
    "computed": "#fffffe", "computed-line": "#52606d",
    "layer": "#f6f7f9", "layer-line": "#cbd2d9",
    "positive": "#0072b1", "negative": "#d55e00",
}  # fmt: skip
FORMATS = ("svg", "png", "pdf", "dot", "gv")
LONGEST_NAME = 80
_PNG_DPI, _PNG_LONGEST_SIDE = 144, 16_000  # Cairo cannot go past 32,767 pixels
_FONT = "Arial,Helvetica,Liberation Sans,sans-serif"  # the first three have the same widths
_graphviz_lock = threading.Lock()  # its parser and layouts keep global state


class Picture:
    """What `mg.draw` gives. It shows itself in a notebook.

    `.source` is its DOT text. In the picture of a graph, `picture["0.q"]` is a tensor by name.
    """

    def __init__(self, source: str, snapshot: Snapshot | None = None) -> None:
        self.source = source
        self._snapshot = snapshot

    def __getitem__(self, key: str | Tensor) -> Tensor:
        if self._snapshot is None:
            raise TypeError("Only the picture of a tensor has values to look up: mg.draw(loss).")
        return Remembered(self._snapshot.find(key))

    def __contains__(self, key: str | Tensor) -> bool:
        return self._snapshot is not None and key in self._snapshot

    def render(self, format: str = "svg") -> bytes:
        """The bytes of a file in that format."""
        if format not in FORMATS:
            raise ValueError(f"A picture is saved as .svg, .png, .pdf or .dot, not as .{format}.")
        if format in ("dot", "gv"):
            return self.source.encode()
        import pygraphviz

        with _graphviz_lock:
            graph = pygraphviz.AGraph(string=self.source)
            if format == "png":
                inches = _PNG_LONGEST_SIDE // _PNG_DPI
                graph.graph_attr.update(dpi=_PNG_DPI, size=f"{inches},{inches}")
            return graph.draw(format=format, prog="dot")

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .svg, .png, .pdf or .dot file."""
        path = Path(path).expanduser()
        return write(path, self.render(path.suffix.lower()[1:]))

    def _repr_svg_(self) -> str:
        return re.sub(r"^.*?(?=<svg)", "", self.render("svg").decode(), count=1, flags=re.S)

    def __repr__(self) -> str:
        return "<Picture: .save('graph.svg') writes it, and .source is its DOT text>"


def write(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def new_graph(**attributes: str) -> graphviz.Digraph:
    font = {"fontname": _FONT, "fontsize": "12", "fontcolor": COLOURS["ink"]}
    return graphviz.Digraph(
        "minigrad",
        graph_attr={**font, "pad": "0.2", "labelloc": "b", **attributes},
        node_attr={**font, "shape": "plain"},
        edge_attr={**font, "color": COLOURS["line"], "arrowsize": "0.7", "penwidth": "1.2"},
    )


# Labels are in Graphviz's dialect of HTML. All text enters them through `text`.


def text(words: str, colour: str = "ink", size: float = 12, bold: bool = False) -> str:
    # Graphviz reads \N as the node's name, even here.
    words = html.escape(printable(words) or " ").replace("\\", "\\\\")
    words = f"<b>{words}</b>" if bold else words
    return f'<font color="{COLOURS[colour]}" point-size="{size}">{words}</font>'


def shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…"


def cell(content: str, **attributes: Any) -> str:
    return f"<td{_attributes(attributes)}>{content}</td>"


def table(rows: list[list[str]], **attributes: Any) -> str:
    attributes = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 1, **attributes}
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    return f"<table{_attributes(attributes)}>{body}</table>"


def stack(parts: list[str], **attributes: Any) -> str:
    return table([[cell(part)] for part in parts], **attributes)


def _attributes(attributes: dict[str, Any]) -> str:
    return "".join(f' {key}="{value}"' for key, value in attributes.items())
