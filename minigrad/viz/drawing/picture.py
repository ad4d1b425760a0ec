"""A picture: DOT text that Graphviz turns into SVG, PNG or PDF."""

import contextlib
import functools
import os
import re
import tempfile
import threading
from pathlib import Path

from minigrad.tensor import Tensor
from minigrad.viz.files import FilePath, format_of, write
from minigrad.viz.reading.entries import Remembered
from minigrad.viz.reading.snapshot import Snapshot

FORMATS = ("svg", "png", "pdf", "dot", "gv")
_PNG_DPI, _PNG_LONGEST_SIDE = 144, 16_000  # Cairo cannot go past 32,767 pixels
_UNUSED_TEMPLATE = re.compile(rb'Fontconfig warning: "/usr/share/fontconfig/conf.avail/.*\n')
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
            _load_fonts()
            graph = pygraphviz.AGraph(string=self.source)
            if format == "png":
                inches = _PNG_LONGEST_SIDE // _PNG_DPI
                graph.graph_attr.update(dpi=_PNG_DPI, size=f"{inches},{inches}")
            return graph.draw(format=format, prog="dot")

    def save(self, path: FilePath) -> Path:
        """Write a .svg, .png, .pdf or .dot file."""
        return write(path, self.render(format_of(path)))

    def _repr_svg_(self) -> str:
        return re.sub(r"^.*?(?=<svg)", "", self.render("svg").decode(), count=1, flags=re.S)

    def __repr__(self) -> str:
        return "<Picture: .save('graph.svg') writes it, and .source is its DOT text>"


@functools.cache
def _load_fonts() -> None:
    """Lay out one letter, and pass on all that Graphviz prints meanwhile but one false alarm.

    The old fontconfig in pygraphviz's wheels reads the system's folder of unused sample settings,
    whatever it is told, and warns of words in them that are newer than itself.
    """
    import pygraphviz

    with contextlib.suppress(OSError), tempfile.TemporaryFile() as printed:  # stderr may be closed
        terminal = os.dup(2)
        try:
            os.dup2(printed.fileno(), 2)
            pygraphviz.AGraph(string="graph { a }").draw(format="svg", prog="dot")
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            printed.seek(0)
            os.write(2, _UNUSED_TEMPLATE.sub(b"", printed.read()))
