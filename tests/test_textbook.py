"""Dense networks against the textbook's formulas, and against an independent implementation."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from minigrad import nn, optim
from minigrad.graph import topological_order

RUNS = json.loads((Path(__file__).parent / "data" / "reference_training.json").read_text())

# Each activation, and its slope in terms of its result.
ACTIVATIONS = {
    "sigmoid": (lambda q: 1 / (1 + np.exp(-q)), lambda r: r * (1 - r)),
    "tanh": (np.tanh, lambda r: 1 - r**2),
    "relu": (lambda q: np.maximum(q, 0), lambda r: r > 0),
}


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run["activation"])
def test_reference_run(run):
    model = nn.Sequential()
    for before in run["before"]:
        weight = np.array(before["weight"])
        model.append(nn.Dense(*weight.T.shape, run["activation"], dtype=np.float64, init=weight))
        model[-1].bias.data = before["bias"]
    optimizer = optim.SGD(model.parameters(), run["learning_rate"])
    for _ in range(run["epochs"]):
        for x, y in zip(run["x"], run["y"], strict=True):
            nn.squared_error(model(x), y).backward()
            optimizer.step()
    for layer, after in zip(model, run["after"], strict=True):
        assert_allclose(layer.weight.data, after["weight"], rtol=0, atol=1e-10)
        assert_allclose(layer.bias.data, after["bias"], rtol=0, atol=1e-10)


def by_the_formulas(model, activations, x, y):
    """Each layer's delta, weight gradient and bias gradient, for one sample."""
    r = [x]
    for layer, name in zip(model, activations, strict=True):
        r.append(ACTIVATIONS[name][0](layer.weight.numpy() @ r[-1] + layer.bias.numpy()))
    results, dl_dr = [], 2 * (r[-1] - y)
    for k in reversed(range(len(model))):
        delta = dl_dr * ACTIVATIONS[activations[k]][1](r[k + 1])
        results.insert(0, (delta, np.outer(delta, r[k])))
        dl_dr = model[k].weight.numpy().T @ delta
    return results


@pytest.mark.parametrize("strength", [0, 0.1])
@pytest.mark.parametrize("batch", [(), (1,), (5,), (2, 3)])
@pytest.mark.parametrize("seed", range(4))
def test_layer_formulas_with_l2(seed, batch, strength):
    rng = np.random.default_rng(seed)
    widths, activations = rng.integers(1, 6, size=4), rng.permutation(list(ACTIVATIONS))
    model = nn.Sequential(
        [
            nn.Dense(widths[k], widths[k + 1], str(name), dtype=np.float64, init="uniform")
            for k, name in enumerate(activations)
        ]
    )
    x, y = rng.normal(size=(*batch, widths[0])), rng.normal(size=(*batch, widths[-1]))
    loss = nn.squared_error(model(x), y) + nn.l2_penalty(model, strength)
    loss.backward()

    nodes = {node.name: node for node in topological_order([loss])}
    samples = [by_the_formulas(model, activations, x[i], y[i]) for i in np.ndindex(batch)]
    for k, layer in enumerate(model):
        deltas, products = map(np.array, zip(*(sample[k] for sample in samples), strict=True))
        assert_allclose(nodes[f"{k}.q"].grad, deltas.reshape(*batch, -1), atol=1e-13)
        for parameter, terms in [(layer.weight, products), (layer.bias, deltas)]:
            expected = terms.sum(axis=0) + 2 * strength * parameter.numpy()
            assert_allclose(parameter.grad, expected, atol=1e-13)


@pytest.mark.parametrize("x, y", [([1, 2], [0]), (np.ones((4, 2)), np.ones(4))])
def test_the_graph_holds_exactly_the_textbooks_ops(x, y):
    loss = nn.squared_error(nn.Sequential(nn.Dense(2, 1, "sigmoid"))(x), y)
    assert [(node.op, node.name) for node in topological_order([loss]) if node.op] == [
        ("matmul", None), ("add_bias", "0.q"), ("sigmoid", "0.r"), ("squared_error", None),
    ]  # fmt: skip
