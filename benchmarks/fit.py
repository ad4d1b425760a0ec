"""A whole call of `fit`, from a new model to a trained one, beside PyTorch and scikit-learn."""

import warnings
from functools import partial
from itertools import pairwise

import numpy as np

from benchmarks.harness import Case, main

# (widths, rows, batch size, epochs), all with ReLU, cross-entropy and Adam
JOBS = [
    ((4, 8, 3), 150, 150, 200),
    ((2, 16, 16, 2), 2000, 32, 5),
    ((64, 64, 10), 1500, 32, 10),
    ((784, 256, 128, 100, 10), 10_000, 128, 1),
]


def data(widths, rows):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, widths[0]), np.float32)
    return x, (x @ rng.standard_normal((widths[0], widths[-1]))).argmax(axis=1)


def with_minigrad(widths, rows, batch_size, epochs):
    import minigrad as mg
    from minigrad import nn

    x, y = data(widths, rows)

    def work():
        hidden = [nn.Dense(a, b, "relu") for a, b in pairwise(widths[:-1])]
        model = nn.Sequential(*hidden, nn.Dense(*widths[-2:]))
        mg.fit(model, x, y, nn.cross_entropy, epochs=epochs, batch_size=batch_size, progress=False)

    return work


def with_pytorch(widths, rows, batch_size, epochs):
    import torch
    from torch import nn

    x, y = map(torch.tensor, data(widths, rows))

    def work():
        layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.ReLU())]
        model = nn.Sequential(*layers[:-1])
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        for _ in range(epochs):
            for batch in torch.randperm(rows).split(batch_size):  # quicker than a DataLoader
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
                optimizer.step()

    return work


def with_scikit_learn(widths, rows, batch_size, epochs):
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore", ConvergenceWarning)
    x, y = data(widths, rows)
    settings = {"batch_size": batch_size, "max_iter": epochs, "n_iter_no_change": epochs}
    return lambda: MLPClassifier(widths[1:-1], alpha=0, **settings).fit(x, y)


def cases():
    peers = {"minigrad": with_minigrad, "PyTorch": with_pytorch, "scikit-learn": with_scikit_learn}
    for job in JOBS:
        widths, rows, batch_size, epochs = job
        yield Case(
            f"fit {'-'.join(map(str, widths))}, {epochs} x {rows} rows, batch {batch_size}",
            {name: partial(setup, *job) for name, setup in peers.items()},
            target=1 if widths[0] < 100 else None,
        )


if __name__ == "__main__":
    main(cases)
