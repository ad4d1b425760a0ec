"""Try several widths and learning rates at once, on handwritten digits, through joblib.

Each trial is an ordinary function, and models pickle. So the same `sweep` runs on this machine's
cores or on a Dask cluster whose workers have minigrad:

    python examples/sweep.py
    python examples/sweep.py --dask tcp://SCHEDULER:8786

The threads of a process share one random stream, so for repeatable results start each Dask
worker with --nthreads 1.
"""

import argparse
from itertools import product

import joblib
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import minigrad as mg
from minigrad import nn, optim


def network(width):
    return nn.Sequential(nn.Dense(64, width, "relu"), nn.Dense(width, 10))


def trial(width, lr, train, validation):
    mg.seed(0)  # so the result does not depend on which process runs the trial
    model = network(width)
    history = mg.fit(
        model,
        *train,
        loss=nn.cross_entropy,
        optimizer=optim.Adam(model.parameters(), lr),
        epochs=15,
        validation=validation,
        patience=3,
        progress=False,
    )
    return history["val_loss"][history.best_epoch], width, lr, model


def sweep(train, validation):
    settings = product([16, 64], [0.001, 0.01, 0.1])
    trials = (joblib.delayed(trial)(width, lr, train, validation) for width, lr in settings)
    return sorted(joblib.Parallel(n_jobs=-1)(trials), key=lambda result: result[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dask", metavar="ADDRESS", help="the scheduler of a Dask cluster")
    args = parser.parse_args()
    x, y = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(x / 16, y, test_size=0.2, random_state=0)
    x, x_val, y, y_val = train_test_split(x, y, test_size=0.2, random_state=0)

    if args.dask:
        from dask.distributed import Client

        with Client(args.dask), joblib.parallel_config(backend="dask"):
            results = sweep((x, y), (x_val, y_val))
    else:
        results = sweep((x, y), (x_val, y_val))

    for val_loss, width, lr, _ in results:
        print(f"width {width:3}, lr {lr:<5}: validation loss {val_loss:.4f}")
    best = results[0][-1]
    print(f"The best one has a test accuracy of {nn.accuracy(best(x_test), y_test):.3f}.")


if __name__ == "__main__":
    main()
