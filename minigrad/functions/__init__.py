"""What is composed from the primitives, under NumPy's names."""

from minigrad.functions import random
from minigrad.functions.elementwise import (
    abs,
    add,
    add_bias,
    divide,
    exp,
    log,
    maximum,
    minimum,
    multiply,
    negative,
    power,
    relu,
    sigmoid,
    softplus,
    sqrt,
    subtract,
    tanh,
    where,
)
from minigrad.functions.losses import squared_error
from minigrad.functions.products import matmul
from minigrad.functions.reductions import (
    argmax,
    argmin,
    log_softmax,
    logsumexp,
    max,
    mean,
    min,
    softmax,
    sum,
)
from minigrad.functions.shapes import concatenate, reshape, stack, transpose
