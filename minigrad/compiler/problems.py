"""The errors of jit. Each says what the function does, on which line, and what to do instead."""

import linecache
import os
from pathlib import Path
from types import CodeType, FrameType

import numpy

Line = tuple[str, int]  # a file's name, and a line in it
NO_LINE: Line = "", 0
RANDOM_ADVICE = "Draw with mg.random instead, or pass the numbers in as an argument."
_FOLDERS = Path(__file__).parents[1], Path(os.__file__).parent, Path(numpy.__file__).parents[1]
_LIBRARIES = (*(f"{folder}{os.sep}" for folder in _FOLDERS), "<frozen ")


class JitError(RuntimeError):
    """A jitted function does something that its compiled form would silently not repeat."""


def problem(what: str, line: Line, advice: str) -> JitError:
    filename, number = line
    place = f"\n  {filename}, line {number}: {linecache.getline(*line).strip()}".rstrip(": ")
    return JitError(f"jit: the function {what}.{place if filename else ''}\n{advice}")


def module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""


def is_users(code: CodeType) -> bool:
    """Whether `code` is worth pointing at: not ours, nor Python's, nor an installed package's."""
    return not code.co_filename.startswith(_LIBRARIES)


def user_line(frame: FrameType | None) -> Line:
    """The innermost line of the user's own code in the stack that ends in `frame`."""
    while frame is not None:
        if is_users(frame.f_code):
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return NO_LINE
