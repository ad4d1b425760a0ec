"""Optimizers: how a gradient becomes a step."""

from minigrad.optim.adaptive import Adam, AdamW, RMSprop
from minigrad.optim.descent import SGD, Momentum
from minigrad.optim.optimizer import Optimizer
