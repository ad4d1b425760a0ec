"""exp, log and tanh on whole vectors, from polynomials. libm would take one element at a time."""

import math
from collections.abc import Sequence

import numpy as np

from minigrad.compiler.native.builder import Vec

# ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
_LN2 = {4: (0.693359375, -2.1219444005469057e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}


def _fma(a: Vec, b: Vec | float, c: Vec | float) -> Vec:
    return a.intrinsic("fmuladd", b, c)


def _polynomial(x: Vec, coefficients: Sequence[float]) -> Vec:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = _fma(result, x, coefficient)
    return result


def _bits(x: Vec) -> Vec:
    return x.convert("bitcast", f"i{x.dtype.itemsize}")


def _clamp(x: Vec, low: float, high: float) -> Vec:
    """NaN stays NaN."""
    x = (x < low).select(low, x)
    return (x > high).select(high, x)


def _two_to_the(n: Vec, dtype: np.dtype) -> Vec:
    info = np.finfo(dtype)
    return (n + (info.maxexp - 1)).binary("", "shl", info.nmant).convert("bitcast", dtype)


def _split_exp(x: Vec) -> tuple[Vec, Vec]:
    """n and p such that exp(x) = 2^n (1 + p), with p accurate even where it is tiny."""
    # Adding this number rounds to an integer, which then stands in the lowest bits.
    rounder = 1.5 * 2.0 ** np.finfo(x.dtype).nmant
    shifted = _fma(x, 1 / math.log(2), rounder)
    n = shifted - rounder
    high, low = _LN2[x.dtype.itemsize]
    r = _fma(n, -low, _fma(n, -high, x))  # |r| <= ln(2) / 2
    terms = range(2, 8 if x.dtype == np.float32 else 14)
    p = _fma(r * r, _polynomial(r, [1 / math.factorial(k) for k in terms]), r)
    return _bits(shifted) - _bits(x.like(rounder)), p


def exp(x: Vec) -> Vec:
    limit = 110 if x.dtype == np.float32 else 750  # beyond it, results are 0 and inf anyway
    n, p = _split_exp(_clamp(x, -limit, limit))
    half = n.binary("", "ashr", 1)  # 2^n itself may be out of range when the result is not
    return (p + 1) * _two_to_the(half, x.dtype) * _two_to_the(n - half, x.dtype)


def tanh(x: Vec) -> Vec:
    """t / (t + 2), where t = exp(2|x|) - 1."""
    size = x.intrinsic("fabs")
    n, p = _split_exp((size > 20).select(20, size) * 2)
    scale = _two_to_the(n, x.dtype)
    t = _fma(scale, p, scale - 1)
    return (t / (t + 2)).intrinsic("copysign", x)


def log(x: Vec) -> Vec:
    """With x = 2^n (1 + f) and s = f / (2 + f): n ln 2 + 2 (s + s^3 / 3 + s^5 / 5 + ...)."""
    info = np.finfo(x.dtype)
    is_subnormal = x < float(info.smallest_normal)
    normal = is_subnormal.select(x * 2.0**60, x)
    exponent = (_bits(normal) - _bits(x.like(math.sqrt(0.5)))).binary("", "ashr", info.nmant)
    f = (_bits(normal) - exponent.binary("", "shl", info.nmant)).convert("bitcast", x.dtype) - 1
    n = exponent.convert("sitofp", x.dtype)
    n = is_subnormal.select(n - 60, n)
    s = f / (f + 2)
    z = s * s
    tail = z * _polynomial(z, [2 / k for k in range(3, 11 if x.dtype == np.float32 else 23, 2)])
    high, low = _LN2[x.dtype.itemsize]
    result = _fma(n, high, _fma(n, low, _fma(s, tail - f, f)))  # 2s = f - sf, and f is exact
    special = x.compare("eq", 0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log1p(x: Vec) -> Vec:
    """log(1 + x), corrected for what the addition rounded away."""
    u = x + 1
    correction = (x - (u - 1)) / u
    return log(u) + ((u > 0) & (u < math.inf)).select(correction, 0)
