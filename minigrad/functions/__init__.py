"""What is composed from the primitives, under NumPy's names."""

# isort: skip_file
# fmt: off
from minigrad.functions import linalg, random
from minigrad.functions.creation import array, copy, empty_like, full_like, ones_like, zeros_like
from minigrad.functions.custom import custom_op
from minigrad.functions.einstein import einsum
from minigrad.functions.elementwise import (
    abs, absolute, acos, acosh, add, add_bias, arccos, arccosh, arcsin, arcsinh, arctan, arctan2,
    arctanh, asin, asinh, astype, atan, atan2, atanh, cbrt, clip, cos, cosh, deg2rad, divide, exp,
    exp2, expm1, fabs, hypot, log, log1p, log2, log10, logaddexp, logaddexp2, maximum, minimum, mod,
    multiply, nan_to_num, negative, positive, pow, power, rad2deg, reciprocal, relu, remainder,
    sigmoid, sin, sinh, softplus, sqrt, square, subtract, tan, tanh, true_divide, where,
)
from minigrad.functions.joining import (
    append, array_split, column_stack, concatenate, hstack, pad, repeat, split, stack, tile, vstack,
)
from minigrad.functions.logic import (
    all, any, argmax, argmin, argsort, bitwise_and, bitwise_or, bitwise_xor, ceil, count_nonzero,
    equal, floor, floor_divide, greater, greater_equal, invert, isfinite, isinf, isnan, less,
    less_equal, logical_and, logical_not, logical_or, logical_xor, not_equal, rint, round, sign,
    trunc,
)
from minigrad.functions.losses import squared_error
from minigrad.functions.picking import diag, diagonal, take, take_along_axis, trace, tril, triu
from minigrad.functions.products import dot, inner, matmul, outer, tensordot, vdot
from minigrad.functions.reductions import (
    amax, amin, cumprod, cumsum, diff, log_softmax, logsumexp, max, mean, min, prod, softmax, sort,
    std, sum, var,
)
from minigrad.functions.shapes import (
    atleast_1d, atleast_2d, broadcast_to, expand_dims, flip, fliplr, flipud, matrix_transpose,
    moveaxis, ravel, reshape, roll, squeeze, swapaxes, transpose,
)

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "add_bias", "all", "amax", "amin", "any", "append",
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin",
    "argsort", "array", "array_split", "asin", "asinh", "astype", "atan", "atan2", "atanh",
    "atleast_1d", "atleast_2d", "bitwise_and", "bitwise_or", "bitwise_xor", "broadcast_to", "cbrt",
    "ceil", "clip", "column_stack", "concatenate", "copy", "cos", "cosh", "count_nonzero",
    "cumprod", "cumsum", "custom_op", "deg2rad", "diag", "diagonal", "diff", "divide", "dot",
    "einsum", "empty_like", "equal", "exp", "exp2", "expand_dims", "expm1", "fabs", "flip",
    "fliplr", "flipud", "floor", "floor_divide", "full_like", "greater", "greater_equal", "hstack",
    "hypot", "inner", "invert", "isfinite", "isinf", "isnan", "less", "less_equal", "linalg", "log",
    "log10", "log1p", "log2", "log_softmax", "logaddexp", "logaddexp2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logsumexp", "matmul", "matrix_transpose", "max",
    "maximum", "mean", "min", "minimum", "mod", "moveaxis", "multiply", "nan_to_num", "negative",
    "not_equal", "ones_like", "outer", "pad", "positive", "pow", "power", "prod", "rad2deg",
    "random", "ravel", "reciprocal", "relu", "remainder", "repeat", "reshape", "rint", "roll",
    "round", "sigmoid", "sign", "sin", "sinh", "softmax", "softplus", "sort", "split", "sqrt",
    "square", "squared_error", "squeeze", "stack", "std", "subtract", "sum", "swapaxes", "take",
    "take_along_axis", "tan", "tanh", "tensordot", "tile", "trace", "transpose", "tril", "triu",
    "true_divide", "trunc", "var", "vdot", "vstack", "where", "zeros_like",
]
