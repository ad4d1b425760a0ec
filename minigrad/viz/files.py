"""How pictures, pages and plots are saved."""

import os
from pathlib import Path

FilePath = str | os.PathLike[str]


def format_of(path: FilePath) -> str:
    """
    >>> format_of("out/Graph.SVG")
    'svg'
    """
    return Path(path).suffix.lower()[1:]


def write(path: FilePath, content: bytes) -> Path:
    """Write the file, and the folders that lead to it."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
