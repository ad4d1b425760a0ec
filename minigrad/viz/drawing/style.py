"""What all pictures share: colours, the font, and the pieces that labels are built from."""

import html
from typing import Any

import graphviz

from minigrad.viz.wording import printable

# The hues are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = {
    "ink": "#1f2933", "faint": "#616e7c", "line": "#7b8794", "gradient": "#b84a00",
    "parameter": "#dcecf9", "parameter-line": "#0072b2",
    "input": "#fdf3c4", "input-line": "#a87900",
    "constant": "#eceef1", "constant-line": "#b6bec7",
    "computed": "#fffffe", "computed-line": "#52606d",
    "output": "#d9f2e9", "output-line": "#009e73",
    "layer": "#f6f7f9", "layer-line": "#cbd2d9",
    "positive": "#0072b1", "negative": "#d55e00",
}  # fmt: skip
LONGEST_NAME = 80
_FONT = "Arial,Helvetica,Liberation Sans,sans-serif"  # the first three have the same widths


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
