"""Imports run one way, and `import minigrad` loads nothing heavy."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "minigrad"

# Each line imports only from itself and from the lines above it.
FLOORS = [
    {"graph", "allocator"},
    {"ops"},
    {"masks", "release", "leaves", "handover"},
    {"backward", "array_like"},
    {"tensor"},
    {"functions"},
    {"transforms"},
    {"program"},
    {"nn", "optim"},
    {"compiler"},
    {"viz"},
    {"io"},
    {"training"},
    {"cli"},
    {"__main__"},
]
FLOOR_OF = {part: floor for floor, parts in enumerate(FLOORS) for part in parts}
SOURCES = [path for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]


def imported_parts(path):
    """The parts of the package that a file imports, inside its functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "write imports from the package's root"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for name in names:
            package, part, *_ = f"{name}.__init__".split(".")
            if package == "minigrad":
                yield part


def test_imports_run_one_way():
    wrong = []
    for path in SOURCES:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        assert own in FLOOR_OF, f"give {own} its place in FLOORS"
        for part in imported_parts(path):
            # What minigrad/__init__.py offers is for users, and the command is one.
            if FLOOR_OF.get(part, FLOOR_OF["cli"]) > FLOOR_OF[own]:
                wrong.append(f"{path.relative_to(PACKAGE)} imports {part}")
    assert wrong == []


@pytest.mark.parametrize("statement", ["import minigrad", "from minigrad import nn, optim"])
def test_importing_loads_only_numpy_and_the_standard_library(statement):
    script = (
        f"import sys, numpy; before = set(sys.modules); {statement}; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert set(output.decode().split()) - sys.stdlib_module_names - {"numpy"} == {"minigrad"}
