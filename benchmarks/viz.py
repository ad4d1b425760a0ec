"""How long pictures and explanations take, at a usual size and at ten times that.

No other library steps through a backward pass, so these cases have no peers.
"""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import minigrad as mg
from benchmarks.harness import Case, Work, main
from minigrad import nn


def dense(*widths: int, batch: int) -> mg.Tensor:
    pairs = zip(widths, widths[1:], strict=False)
    *hidden, last = pairs
    model = nn.Sequential(*(nn.Dense(*pair, "relu") for pair in hidden), nn.Dense(*last))
    model[0].weight.name = "W"
    return nn.mse_loss(model(mg.random.uniform(size=(batch, widths[0]))), 0.0)


def unrolled(nodes: int) -> mg.Tensor:
    w = mg.Tensor(mg.random.normal(size=(16, 16)) / 4, requires_grad=True, name="W")
    state = mg.Tensor(np.zeros(16))
    for _ in range(nodes // 4):
        state = mg.tanh(w @ state + mg.random.normal(size=16))
    return state.sum()


GRAPHS: dict[str, Callable[[], mg.Tensor]] = {
    "2-3-3-1": partial(dense, 2, 3, 3, 1, batch=1),
    "784-128-10, batch 64": partial(dense, 784, 128, 10, batch=64),
    "784-1280-10, batch 640": partial(dense, 784, 1280, 10, batch=640),
    "3,000 nodes": partial(unrolled, 3_000),
    "30,000 nodes": partial(unrolled, 30_000),
}
JOBS: dict[str, Callable[[mg.Tensor], Any]] = {
    "draw to SVG": lambda loss: mg.draw(loss).render("svg"),
    "explain as text": lambda loss: str(mg.explain(loss)),
    "explorer page": lambda loss: mg.explain(loss).html(),
    "code": lambda loss: mg.explain(loss).code(),
    "why": lambda loss: mg.explain(loss).why("W"),
}


def prepared(job: Callable[[mg.Tensor], Any], graph: Callable[[], mg.Tensor]) -> Work:
    mg.seed(0)
    loss = graph()
    loss.backward()
    return partial(job, loss)


def timed_once(job: Callable[[mg.Tensor], Any], graph: Callable[[], mg.Tensor]) -> Work:
    """People ask for a picture once, so the first call counts, with its imports."""
    return partial(timeit.timeit, prepared(job, graph), setup="gc.enable()", number=1)


def cases() -> Iterator[Case]:
    works = {f"{j}, {g}": (job, graph) for j, job in JOBS.items() for g, graph in GRAPHS.items()}
    works["draw to SVG, 100,000 nodes"] = JOBS["draw to SVG"], partial(unrolled, 100_000)
    for work, pair in works.items():
        yield Case(work, {"minigrad": partial(timed_once, *pair)}, self_measured=True)
    page = partial(prepared, lambda loss: len(JOBS["explorer page"](loss).encode()))
    wide = "784-128-10, batch 64"
    size = {"minigrad": partial(page, GRAPHS[wide])}
    yield Case(f"size of the page, {wide}", size, self_measured=True, unit="B")


if __name__ == "__main__":
    main(cases)
