"""Sliding windows, and what is made of them: convolution and pooling.

`windows` looks at every patch of an image at once, without a copy. Its transpose `overlap_add`
puts patches back, adding up where they overlap. A convolution multiplies each window by the
weights; pooling takes each window's maximum or mean.

Images have the shape (batch, channels, height, width). In memory the batch comes last, because
NumPy is fast only along long runs of neighbouring numbers, and the rows of an image are short.
"""

import itertools
import math
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minigrad.graph import Family, Op, Value
from minigrad.ops.arithmetic import astype, maximum, where
from minigrad.ops.indexing import place
from minigrad.ops.products import contract
from minigrad.ops.registry import primitive
from minigrad.ops.shapes import transpose

Lengths = tuple[int, ...]
Padding = tuple[tuple[int, int], ...]  # ((top, bottom), (left, right))


def window_count(length: int, size: int, stride: int, dilation: int) -> int:
    """How many windows fit along one axis."""
    return (length - dilation * (size - 1) - 1) // stride + 1


def _windows(x: Any, size: Lengths, stride: Lengths, dilation: Lengths) -> Any:
    """A view of shape (..., *positions, *size): windows along the last `len(size)` axes."""
    lead = x.ndim - len(size)
    counts = tuple(map(window_count, x.shape[lead:], size, stride, dilation))
    if lead < 0 or min(*counts, *size, *stride, *dilation) < 1:
        raise ValueError("no window fits")
    steps = x.strides[lead:]
    strides = [step * n for step, n in zip(steps + steps, stride + dilation, strict=True)]
    shape = x.shape[:lead] + counts + size
    return as_strided(x, shape, (*x.strides[:lead], *strides), writeable=False)


@lru_cache(maxsize=256)
def _places(lengths: Lengths, size: Lengths, stride: Lengths, dilation: Lengths) -> tuple[Any, ...]:
    """For each place within a window, the index that picks it from all windows at once."""
    counts = map(window_count, lengths, size, stride, dilation)
    along_axes = [
        [slice(i * d, i * d + n * s, s) for i in range(k)]
        for n, k, s, d in zip(counts, size, stride, dilation, strict=True)
    ]
    return tuple((..., *slices) for slices in itertools.product(*along_axes))


def _added_up(pieces: list[Value], keys: tuple[Any, ...], shape: Lengths) -> Value:
    """`place`, except that an array gets the pieces' order in memory."""
    if not isinstance(pieces[0], np.ndarray):
        return place(*pieces, keys=keys, shape=shape)
    out = np.zeros_like(pieces[0], shape=shape)
    overlap = any(part.start >= part.step for part in keys[-1][1:])  # a window outgrows the stride
    for piece, key in zip(pieces, keys, strict=True):
        if overlap:
            out[key] += piece
        else:
            out[key] = piece
    return out


def _overlap_add(g: Any, size: Lengths, stride: Lengths, dilation: Lengths, shape: Lengths) -> Any:
    """Add each window into the place it was cut from. `shape` is that of the last axes."""
    pieces = [g[(..., *offset)] for offset in itertools.product(*map(range, size))]
    keys = _places(shape, size, stride, dilation)
    return _added_up(pieces, keys, g.shape[: -2 * len(size)] + shape)


windows: Op = primitive(
    "windows",
    _windows,
    lambda g, out, x, **how: overlap_add(g, shape=x.shape[-len(how["size"]) :], **how),
    family=Family.LINEAR,
    advice="The window must fit into the last axes: pad them, or choose a smaller window.",
)
overlap_add: Op = primitive(
    "overlap_add",
    _overlap_add,
    lambda g, out, patches, shape, **how: windows(g, **how),
    family=Family.LINEAR,
)


_NO_PADDING = ((0, 0), (0, 0))
_BLOCK = 1 << 21  # how many numbers of the patches are copied out at once


def _padded_shape(x: Value, padding: Padding) -> Lengths:
    samples, channels, height, width = x.shape
    return samples, channels, height + sum(padding[0]), width + sum(padding[1])


def _inside(x: Value, padding: Padding) -> tuple[Any, ...]:
    """Where x lies in its padded self."""
    (top, _), (left, _) = padding
    return slice(None), slice(None), slice(top, top + x.shape[2]), slice(left, left + x.shape[3])


def _padded(x: Value, padding: Padding) -> Value:
    """x in a frame of zeros. An array also gets the batch last in memory."""
    shape = _padded_shape(x, padding)
    if not isinstance(x, np.ndarray):
        return x if shape == x.shape else place(x, keys=(_inside(x, padding),), shape=shape)
    if shape == x.shape and x.strides[0] == x.itemsize:
        return x
    out = np.zeros((*shape[1:], shape[0]), x.dtype).transpose(3, 0, 1, 2)
    out[_inside(x, padding)] = x
    return out


def _cropped(gradient: Value, x: Value, padding: Padding) -> Value:
    """The gradient of x, from that of its padded self."""
    return gradient if padding == _NO_PADDING else gradient[_inside(x, padding)]


# In the subscripts: n sample, c input channel, o output channel, h and w the window's position,
# k and l the position within the window.


def _patches(x: Value, weight: Value, padding: Padding, **how: Lengths) -> Value:
    """The windows that the weight meets, with the axes cklhwn."""
    view = windows(_padded(x, padding), size=weight.shape[2:], **how)
    return transpose(view, axes=(1, 4, 5, 2, 3, 0))


def _bands(patches: Value) -> list[Any]:
    """Indices of a few rows each, if a copy of all patches at once would be large."""
    if not isinstance(patches, np.ndarray) or patches.size <= _BLOCK:
        return []
    height = patches.shape[3]
    rows = max(1, _BLOCK * height // patches.size)
    return [slice(top, top + rows) for top in range(0, height, rows)]


def _conv2d(x: Value, weight: Value, **how: Any) -> Value:
    patches = _patches(x, weight, **how)
    product = partial(contract, weight, subscripts="ockl,cklhwn->nohw")
    bands = [product(patches[:, :, :, rows]) for rows in _bands(patches)]
    return np.concatenate(bands, axis=2) if bands else product(patches)


def _conv2d_weight_rule(g: Value, out: Value, x: Value, weight: Value, **how: Any) -> Value:
    patches = _patches(x, weight, **how)
    product = partial(contract, subscripts="cklhwn,nohw->ockl")
    g = _padded(g, _NO_PADDING)
    bands = [product(patches[:, :, :, rows], g[:, :, rows]) for rows in _bands(patches)]
    return sum(bands) if bands else product(patches, g)


def _conv2d_input_rule(
    g: Value, out: Value, x: Value, weight: Value, padding: Padding, **how: Lengths
) -> Value:
    size = weight.shape[2:]
    reach = [d * (k - 1) for d, k in zip(how["dilation"], size, strict=True)]
    rest = tuple((r - before, r - after) for r, (before, after) in zip(reach, padding, strict=True))
    is_plain = how["stride"] == (1, 1) and min(*rest[0], *rest[1]) >= 0
    if is_plain and g.shape[1] <= 2 * x.shape[1]:  # or else the windows of g far outweigh x's
        # The textbook's form: a convolution of g with the kernel turned by 180 degrees.
        turned = transpose(weight[:, :, ::-1, ::-1], axes=(1, 0, 2, 3))
        return conv2d(g, turned, padding=rest, **how)
    patches = contract(weight, transpose(g, axes=(1, 2, 3, 0)), subscripts="ockl,ohwn->nchwkl")
    total = overlap_add(patches, size=size, shape=_padded_shape(x, padding)[2:], **how)
    return _cropped(total, x, padding)


# conv2d(x, weight, stride=, padding=, dilation=)
conv2d: Op = primitive(
    "conv2d",
    _conv2d,
    _conv2d_input_rule,
    _conv2d_weight_rule,
    family=Family.PRODUCT,
    composite=True,
)


# Pooling goes through the few places of a window, each for all windows at once. NumPy would be
# many times slower at folding the short last axes of `windows`.


def _members(x: Value, filling: float, padding: Padding, **how: Lengths) -> list[Value]:
    """What the windows hold at each of their places, with x in a frame of `filling`."""
    if padding != _NO_PADDING:
        frame = np.full(_padded_shape(x, padding)[2:], filling, x.dtype)
        frame[_inside(x, padding)[2:]] = 0
        x = _padded(x, padding) + frame
    return [x[key] for key in _places(x.shape[2:], **how)]


def _handed_back(pieces: list[Value], x: Value, padding: Padding, **how: Lengths) -> Value:
    """The gradient of x, from those of its `_members`."""
    shape = _padded_shape(x, padding)
    return _cropped(_added_up(pieces, _places(shape[2:], **how), shape), x, padding)


def _laid_out_like(g: Value, out: Value) -> Value:
    """Arrays that lie alike in memory are much faster to combine."""
    if isinstance(g, np.ndarray) and g.strides != out.strides:
        g, scattered = np.empty_like(out, g.dtype), g
        g[...] = scattered
    return g


def _max_pool2d(x: Value, **how: Any) -> Value:
    return reduce(maximum, _members(x, -np.inf, **how))


def _max_pool2d_rule(g: Value, out: Value, x: Value, **how: Any) -> Value:
    """The gradient goes to each window's winner, and tied winners share it equally."""
    wins = [member == out for member in _members(x, -np.inf, **how)]
    share = _laid_out_like(g, out) / sum(wins[1:], astype(wins[0], x.dtype))
    return _handed_back([where(won, share, 0) for won in wins], x, **how)


def _avg_pool2d(x: Value, **how: Any) -> Value:
    members = _members(x, 0, **how)
    return sum(members[1:], members[0]) / len(members)


def _avg_pool2d_rule(g: Value, out: Value, x: Value, **how: Any) -> Value:
    count = math.prod(how["size"])
    return _handed_back([_laid_out_like(g, out) / count] * count, x, **how)


# pool(x, size=, stride=, padding=, dilation=)
max_pool2d = primitive("max_pool2d", _max_pool2d, _max_pool2d_rule, composite=True)
avg_pool2d = primitive(
    "avg_pool2d", _avg_pool2d, _avg_pool2d_rule, family=Family.LINEAR, composite=True
)
