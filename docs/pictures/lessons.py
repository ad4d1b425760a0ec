"""Runs the lessons and the pages like them. Keeps the pictures, and what the code prints.

Each `output` block is rewritten with what the Python block before it prints.
"""

import contextlib
import io
import linecache
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib

from minigrad.viz.plots import COLOURS

DOCS = Path(__file__).resolve().parent.parent
IMAGES = DOCS / "images" / "lessons"
PAGES = [
    *sorted((DOCS / "lessons").glob("*.md")),
    *(DOCS / name for name in ("tour.md", "models.md", "diagnosing.md")),
]
STYLE = {
    "axes.prop_cycle": matplotlib.cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 110,
}
BLOCK = re.compile(r"^```python\n(.*?)^```\n(\n```output\n.*?^```\n)?", re.DOTALL | re.MULTILINE)


def refresh(page: Path) -> bool:
    """Run the page, and return whether its text changed."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "page"}

    def run(block: re.Match[str]) -> str:
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]  # true line numbers
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(source, str(page), "exec"), namespace)
        output = f"\n```output\n{printed.getvalue()}```\n" if block[2] else ""
        return f"```python\n{block[1]}```\n{output}"

    new_text = BLOCK.sub(run, text)
    page.write_text(new_text, encoding="utf-8")
    linecache.clearcache()
    return new_text != text


if __name__ == "__main__":
    matplotlib.use("agg")
    matplotlib.rcParams.update(STYLE)
    IMAGES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for page in PAGES:
            if refresh(page):  # a longer output moves the lines that a later one may quote
                refresh(page)
        for picture in Path().glob("*.png"):
            shutil.copy(picture, IMAGES)
