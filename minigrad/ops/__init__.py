"""The primitives, by family. Each derivative in minigrad is written here, once.

Called on arrays an op is plain NumPy. Called on at least one Tensor it adds a node to the graph.
"""

from minigrad.ops.activations import add_bias, relu, sigmoid, softplus, tanh
from minigrad.ops.arithmetic import (
    absolute,
    add,
    astype,
    detach,
    divide,
    exp,
    expm1,
    identity,
    log,
    log1p,
    maximum,
    minimum,
    mod,
    multiply,
    negative,
    power,
    sqrt,
    subtract,
    where,
)
from minigrad.ops.checks import LabelError, require
from minigrad.ops.exponentials import cbrt, exp2, log2, log10, logaddexp
from minigrad.ops.indexing import Patches, dense, gather, index, place, scatter_add
from minigrad.ops.linalg import cholesky, cofactors, det, slogdet, solve, solve_triangular
from minigrad.ops.logic import (
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    ceil,
    equal,
    floor,
    floor_divide,
    greater,
    greater_equal,
    invert,
    less,
    less_equal,
    not_equal,
    rint,
    sign,
    trunc,
)
from minigrad.ops.losses import binary_cross_entropy, cross_entropy, squared_error
from minigrad.ops.products import contract, matmul, outer
from minigrad.ops.reductions import argmax, argmin, argsort, cumsum, max, mean, min, sum
from minigrad.ops.registry import REGISTRY, is_registered
from minigrad.ops.shapes import (
    along,
    broadcast_to,
    concatenate,
    matrix_transpose,
    move_axis,
    reshape,
    transpose,
)
from minigrad.ops.softmax import log_softmax, logsumexp, softmax
from minigrad.ops.subscripts import subscript
from minigrad.ops.trigonometry import (
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    cos,
    cosh,
    hypot,
    sin,
    sinh,
    tan,
)
from minigrad.ops.updates import At
