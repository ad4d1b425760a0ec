"""Every example runs as a script. One that needs a data file says so, and shows its usage."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


def run_example(path, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [str(path), *arguments])
    monkeypatch.syspath_prepend(path.parent)
    return runpy.run_path(str(path), run_name="__main__")


def needs_data(path):
    return "Needs data:" in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if needs_data(path):
        with pytest.raises(SystemExit) as stop:
            run_example(path, monkeypatch, "--help")
        assert stop.value.code == 0
    else:
        run_example(path, monkeypatch)
    assert capsys.readouterr().out.strip()
