"""Sliding windows, and what is made of them: convolution and pooling.

`windows` looks at every patch of an image at once, without a copy. Its transpose `overlap_add`
puts patches back, adding up where they overlap. A convolution multiplies each window by the
weights; pooling takes each window's maximum or mean.

Images have the shape (batch, channels, height, width). In memory the batch comes last, because
NumPy is fast only along long runs of neighbouring numbers, and the rows of an image are short.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minigrad.graph import Family, Op, Value
from minigrad.ops import reductions
from minigrad.ops.indexing import place
from minigrad.ops.products import contract
from minigrad.ops.registry import primitive
from minigrad.ops.shapes import broadcast_to, transpose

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


def _overlap_add(g: Any, size: Lengths, stride: Lengths, dilation: Lengths, shape: Lengths) -> Any:
    """Add each window into the place it was cut from. `shape` is that of the last axes."""
    lead = g.ndim - 2 * len(size)
    counts = g.shape[lead : lead + len(size)]
    out = np.zeros_like(g[(..., *[0] * len(size))], shape=g.shape[:lead] + shape)
    for offset in np.ndindex(size):
        axes = zip(offset, dilation, counts, stride, strict=True)
        places = [slice(k * d, k * d + n * s, s) for k, d, n, s in axes]
        out[(..., *places)] += g[(..., *offset)]
    return out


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


def _padded_lengths(x: Value, padding: Padding) -> Lengths:
    return tuple(n + sum(sides) for n, sides in zip(x.shape[2:], padding, strict=True))


def _inside(x: Value, padding: Padding) -> tuple[Any, ...]:
    """Where x lies in its padded self."""
    (top, _), (left, _) = padding
    return slice(None), slice(None), slice(top, top + x.shape[2]), slice(left, left + x.shape[3])


def _padded(x: Value, padding: Padding) -> Value:
    """x in a frame of zeros. An array also gets the batch last in memory."""
    shape = (*x.shape[:2], *_padded_lengths(x, padding))
    if not isinstance(x, np.ndarray):
        return x if shape == x.shape else place(x, keys=(_inside(x, padding),), shape=shape)
    if shape == x.shape and x.strides[0] == x.itemsize:
        return x
    out = np.zeros((*shape[1:], shape[0]), x.dtype).transpose(3, 0, 1, 2)
    out[_inside(x, padding)] = x
    return out


_NO_PADDING = ((0, 0), (0, 0))


def _put_back(patches: Value, x: Value, padding: Padding, **how: Lengths) -> Value:
    """The gradient of x, from those of the windows of its padded self."""
    total = overlap_add(patches, shape=_padded_lengths(x, padding), **how)
    return total if padding == _NO_PADDING else total[_inside(x, padding)]


# In the subscripts: n sample, c input channel, o output channel, h and w the window's position,
# k and l the position within the window.


def _patches(x: Value, weight: Value, padding: Padding, **how: Lengths) -> Value:
    """The windows that the weight meets, with the axes cklhwn."""
    view = windows(_padded(x, padding), size=weight.shape[2:], **how)
    return transpose(view, axes=(1, 4, 5, 2, 3, 0))


def _conv2d(x: Value, weight: Value, **how: Any) -> Value:
    return contract(weight, _patches(x, weight, **how), subscripts="ockl,cklhwn->nohw")


def _conv2d_weight_rule(g: Value, out: Value, x: Value, weight: Value, **how: Any) -> Value:
    return contract(_patches(x, weight, **how), g, subscripts="cklhwn,nohw->ockl")


def _conv2d_input_rule(
    g: Value, out: Value, x: Value, weight: Value, padding: Padding, **how: Lengths
) -> Value:
    size = weight.shape[2:]
    reach = [d * (k - 1) for d, k in zip(how["dilation"], size, strict=True)]
    rest = tuple((r - before, r - after) for r, (before, after) in zip(reach, padding, strict=True))
    if how["stride"] == (1, 1) and min(*rest[0], *rest[1]) >= 0:
        # The textbook's result: a convolution of g with the kernel turned by 180 degrees.
        turned = transpose(weight[:, :, ::-1, ::-1], axes=(1, 0, 2, 3))
        return conv2d(g, turned, padding=rest, **how)
    g = transpose(g, axes=(1, 2, 3, 0))
    patches = contract(weight, g, subscripts="ockl,ohwn->nchwkl")
    return _put_back(patches, x, padding, size=size, **how)


# conv2d(x, weight, stride=, padding=, dilation=)
conv2d: Op = primitive(
    "conv2d",
    _conv2d,
    _conv2d_input_rule,
    _conv2d_weight_rule,
    family=Family.PRODUCT,
    composite=True,
)

_WITHIN_A_WINDOW = (4, 5)


def _candidates(x: Value, padding: Padding, **how: Lengths) -> Value:
    """The windows of x in a frame of -inf, which is never the maximum."""
    if padding != _NO_PADDING:
        frame = np.pad(np.zeros(x.shape[2:], x.dtype), padding, constant_values=-np.inf)
        x = _padded(x, padding) + frame
    return windows(x, **how)


def _max_pool2d(x: Value, **how: Any) -> Value:
    return reductions.max(_candidates(x, **how), axis=_WITHIN_A_WINDOW, keepdims=False)


def _max_pool2d_rule(g: Value, out: Value, x: Value, **how: Any) -> Value:
    g, candidates = _padded(g, _NO_PADDING), _candidates(x, **how)
    patches = reductions.max.rules[0](g, out, candidates, axis=_WITHIN_A_WINDOW, keepdims=False)
    return _put_back(patches, x, **how)


def _avg_pool2d(x: Value, padding: Padding, **how: Lengths) -> Value:
    patches = windows(_padded(x, padding), **how)
    return reductions.mean(patches, axis=_WITHIN_A_WINDOW, keepdims=False)


def _avg_pool2d_rule(g: Value, out: Value, x: Value, **how: Any) -> Value:
    share = _padded(g, _NO_PADDING)[..., None, None] / math.prod(how["size"])
    return _put_back(broadcast_to(share, shape=g.shape + how["size"]), x, **how)


# pool(x, size=, stride=, padding=, dilation=)
max_pool2d = primitive("max_pool2d", _max_pool2d, _max_pool2d_rule, composite=True)
avg_pool2d = primitive(
    "avg_pool2d", _avg_pool2d, _avg_pool2d_rule, family=Family.LINEAR, composite=True
)
