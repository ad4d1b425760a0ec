"""An op of your own: a function that minigrad cannot look into, and a rule for its slope.

Lambert's W(x) is the w for which w * exp(w) = x. Differentiating that gives
dw/dx = 1 / (exp(w) * (1 + w)), whichever way SciPy finds w.
"""

import numpy as np
import scipy.special

import minigrad as mg


def lambert_w(x):
    return scipy.special.lambertw(x).real


w = mg.custom_op(lambert_w, lambda g, out, x: g / (np.exp(out) * (1 + out)), elementwise=True)

x = mg.Tensor(np.e, requires_grad=True)
w(x).backward()
print(f"W(e) = {w(x):.4f}, with slope {x.grad:.4f}; 1 / (2e) is {1 / (2 * np.e):.4f}")

# The rule is made of NumPy functions, so it has derivatives too.
points = np.array([0.0, 1.0, 2.0])
print("second derivatives:", mg.vmap(mg.grad(mg.grad(w)))(points))
print("right to third order:", mg.gradcheck(w, points, order=3))

# And this is what a slip looks like.
wrong = mg.custom_op(lambert_w, lambda g, out, x: -g / (np.exp(out) * (1 + out)))
try:
    mg.gradcheck(lambda x: wrong(x).sum(), points)
except AssertionError as error:
    print(error)
