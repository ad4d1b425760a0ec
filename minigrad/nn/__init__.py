"""Layers, the modules that hold them, and losses."""

from minigrad.functions.losses import squared_error
from minigrad.nn import init
from minigrad.nn.activations import ReLU, Sigmoid, Softmax, Tanh
from minigrad.nn.dense import Dense
from minigrad.nn.dropout import Dropout
from minigrad.nn.losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    l1_loss,
    l2_penalty,
    mse_loss,
)
from minigrad.nn.metrics import accuracy
from minigrad.nn.module import Module
from minigrad.nn.parameter import Buffer, Parameter
from minigrad.nn.sequential import Sequential
