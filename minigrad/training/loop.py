"""`fit`: the training loop that most models need."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.nn.init import check_sizes
from minigrad.nn.losses import mse_loss
from minigrad.nn.module import Module
from minigrad.nn.normalization import BatchNorm1d, BatchNorm2d
from minigrad.optim import Adam, Optimizer
from minigrad.training.data import check_lengths, finite_rows, row_order, with_columns_of
from minigrad.training.epoch import Loss, TrainingStep
from minigrad.training.evaluation import Metrics, evaluate, named_metrics
from minigrad.training.history import History
from minigrad.training.progress import Progress
from minigrad.training.recovery import RUINED_AT_THE_END, Snapshot, divergence


def fit(
    model: Module,
    x: Any,
    y: Any,
    loss: Loss = mse_loss,
    optimizer: Optimizer | None = None,
    epochs: int = 10,
    batch_size: int = 32,
    shuffle: bool = True,
    validation: tuple[Any, Any] | None = None,
    metrics: Metrics = None,
    schedule: Any = None,
    patience: int | None = None,
    on_epoch: Callable[[int, History], Any] | None = None,
    progress: bool = True,
) -> History:
    """Train `model` on the rows of `x` and `y`, and leave it in eval mode, ready to predict.

    `loss` and each of `metrics` take (prediction, target). The optimizer is Adam by default.
    After each epoch the metrics and the `validation` loss are computed in eval mode, `schedule`
    steps, and `on_epoch(epoch, history)` is called, counting from 0. With `patience`, training
    stops after that many epochs without a lower validation loss (or training loss, if there is
    no validation), and the best weights come back.
    """
    optimizer = _checked_optimizer(model, optimizer, schedule)
    _check_settings(loss, epochs, batch_size, validation, patience)
    metrics, dtype = named_metrics(metrics), optimizer.parameters()[0].dtype
    if validation is not None:
        x_val, y_val = map(with_columns_of, (x, y), validation, ("validation x", "validation y"))
        validation = _data_set(x_val, y_val, dtype, "validation ")
    x, y = _data_set(x, y, dtype)

    step = TrainingStep.of(model, loss, optimizer)
    # In a model that is training, a layer in eval mode was frozen on purpose.
    modules = [m for _, m in model.named_modules() if m.training or not model.training]
    tensors = list(dict.fromkeys([*model.named_state().values(), *optimizer.parameters()]))
    starts = list(range(0, len(x), batch_size))
    # One row has no variance for batch norm, so a lone last row joins the batch before it.
    joins = len(x) % batch_size == 1 < len(starts) and any(map(_needs_two_rows, modules))
    batch_rows = np.diff([*starts[: len(starts) - joins], len(x)])
    shares = batch_rows / len(x)
    step.plan(batch_rows.tolist(), epochs)
    history, monitored = History(loss=[]), "loss" if validation is None else "val_loss"
    best, lowest = None, math.inf
    sound = Snapshot(tensors, optimizer, 0)  # the latest weights known to give a finite loss

    def set_mode(training: bool) -> None:
        for module in modules:
            if module.training != training:
                module.training = training

    def report(losses: np.ndarray) -> None:
        if not math.isfinite(losses[-1]):
            raise diverged(losses)
        bar.advance(len(losses))

    def run_batches(order: np.ndarray) -> np.ndarray:
        if not joins:
            return step.run_epoch((x, y), order, batch_size, report)
        rows, last_rows = np.split(order, [starts[-2]])
        losses = step.run_epoch((x, y), rows, batch_size, report) if len(rows) else np.empty(0)
        return np.append(losses, step.run_epoch((x, y), last_rows, len(last_rows), lambda _: None))

    def diverged(losses: np.ndarray) -> FloatingPointError:
        cause = divergence(history["loss"], losses, x, optimizer)
        return (at_start if math.isfinite(losses[0]) else sound).restored_after(cause)

    optimizer.zero_grad()
    with Progress(epochs, len(shares), progress) as bar:
        try:
            for epoch in range(epochs):
                set_mode(training=True)
                at_start = Snapshot(tensors, optimizer, epoch)
                with np.errstate(all="ignore"):  # an overflow that matters reaches the loss
                    losses = run_batches(row_order(len(x), shuffle))
                    scores = {"loss": float(losses.dot(shares))}
                if not math.isfinite(scores["loss"]):
                    raise diverged(losses)
                sound = at_start

                if metrics or validation or on_epoch:
                    set_mode(training=False)
                if metrics:
                    scores |= evaluate(model, x, y, batch_size, metrics)
                if validation:
                    held_out = evaluate(model, *validation, batch_size, metrics, loss)
                    scores |= {f"val_{name}": score for name, score in held_out.items()}
                if schedule is not None:
                    scores["lr"] = optimizer.lr
                    schedule.step()
                for name, score in scores.items():
                    history.setdefault(name, []).append(score)
                if patience is not None and scores[monitored] < lowest:
                    best, lowest = Snapshot(tensors, optimizer, epoch), scores[monitored]
                bar.end_epoch(scores)
                if on_epoch is not None:
                    on_epoch(epoch, history)
                if best and patience is not None and epoch - best.epoch >= max(patience, 1):
                    break
        except (ValueError, IndexError, TypeError):
            if not history["loss"]:  # bad data shows in the first epoch, and must leave no trace
                sound.restore()
            raise
        finally:
            model.eval()
        if best is not None:
            best.restore()
            history.best_epoch = best.epoch
        if epochs and not all(np.isfinite(p._value).all() for p in optimizer.parameters()):
            raise sound.restored_after(RUINED_AT_THE_END)
    return history


def _needs_two_rows(module: Module) -> bool:
    return isinstance(module, BatchNorm1d | BatchNorm2d)


def _data_set(x: Any, y: Any, dtype: np.dtype, role: str = "") -> tuple[np.ndarray, np.ndarray]:
    if type(x) is tuple and x and len(x) != len(y) and np.shape(x[0])[:1] == (len(y),):
        raise TypeError(
            "fit takes one array as x, not a tuple of them. Join them with "
            "np.column_stack, or write the loop yourself with mg.batches(a, b, y)."
        )
    x, y = finite_rows(x, f"{role}x", dtype), finite_rows(y, f"{role}y", dtype)
    check_lengths({f"{role}x": x, f"{role}y": y})
    return x, y


def _checked_optimizer(model: Module, optimizer: Any, schedule: Any) -> Optimizer:
    if not isinstance(model, Module):
        raise TypeError(f"fit trains an nn.Module, not {model!r:.60}. Try nn.Sequential(...).")
    if schedule is not None and not hasattr(schedule, "step"):
        raise TypeError(
            f"fit: a schedule is an object such as optim.StepLR(optimizer, 10), not {schedule!r}."
        )
    scheduled = getattr(schedule, "optimizer", optimizer)
    if optimizer is None:
        optimizer = scheduled or Adam(model.parameters())
    elif scheduled is not optimizer:
        raise ValueError("fit: the schedule belongs to another optimizer. Build it on this one.")
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"fit: pass an optimizer such as optim.Adam(model.parameters()), not {optimizer!r}."
        )
    if set(optimizer.parameters()).isdisjoint(model.parameters()):
        raise ValueError(
            "fit: the optimizer holds none of this model's parameters. Build it after the model, "
            "from model.parameters()."
        )
    return optimizer


def _check_settings(
    loss: Any, epochs: int, batch_size: int, validation: Any, patience: int | None
) -> None:
    if not callable(loss):
        raise TypeError(f"fit: the loss is a function such as nn.cross_entropy, not {loss!r}.")
    check_sizes("fit", batch_size=batch_size)
    for name, count in {"epochs": epochs, "patience": patience or 0}.items():
        if not isinstance(count, int | np.integer) or count < 0:
            raise ValueError(f"fit: {name} must be a whole number, 0 or more, not {count!r}.")
    if validation is not None and not (
        isinstance(validation, tuple | list) and len(validation) == 2
    ):
        raise TypeError("fit: validation is a pair, (x_val, y_val). Split the data beforehand.")
