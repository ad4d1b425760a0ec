"""`minigrad explain "tanh(w*x + b)" w=0.5 x=2 b=-1`: the backward pass of a typed formula."""

import argparse
import re
import sys

import numpy as np

import minigrad as mg
from minigrad.cli.formula import evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formula", help='in quotes, such as "tanh(w*x + b)" or "y = x^2 * ln(x)"')
    values = parser.add_argument(
        "values", nargs="+", default=[], metavar="name=value", help='such as w=0.5 or "x=[1, 2]"'
    )
    values.required = False  # unlike nargs="*", this finds values after an option too
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="also write a .html page or a .svg, .png or .pdf"
    )


def unlike_an_option(word: str) -> str:
    """A space in front keeps argparse from taking "-ln(p)" for an option."""
    is_option = re.fullmatch(r"-[ho]|--.*|-.*\.[a-z]{3,4}", word)  # the last as in -osteps.html
    return f" {word}" if word.startswith("-") and not is_option else word


def run(args: argparse.Namespace) -> int:
    try:
        result = evaluate(args.formula, " ".join(args.values))
        notes = []
        if not np.isfinite(result.numpy()).all():
            notes.append("The formula is undefined or infinite at these values.")
        if result.size != 1:
            notes.append(f"{result.name} has {result.size} elements, so their sum is explained.")
            with np.errstate(all="ignore"):
                result = result.sum()
        explanation = mg.explain(result)
        if args.output:
            notes.append(f"Wrote {explanation.save(args.output)}")
    except ValueError as error:
        print(f"minigrad explain: {error}", file=sys.stderr)
        return 2
    print(explanation, *notes, sep="\n\n")
    return 0
