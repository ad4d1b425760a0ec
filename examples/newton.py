"""Newton's method, for a root and for a minimum. The number of right digits doubles each step."""

import numpy as np

import minigrad as mg


def equations(point):
    """Zero where the circle of radius 2 meets the curve y = exp(x) - 1."""
    x, y = point
    return np.stack([x**2 + y**2 - 4, np.exp(x) - 1 - y])


point = np.array([2.0, 2.0])
for step in range(7):
    point = point - np.linalg.solve(mg.jacobian(equations)(point), equations(point))
    print(f"step {step}: {point}, off by {np.abs(equations(point)).max():.1e}")
assert np.allclose(equations(point), 0)


def rosenbrock(v):
    """A curved valley with its lowest point at (1, 1), where gradient descent crawls."""
    return (1 - v[0]) ** 2 + 100 * (v[1] - v[0] ** 2) ** 2


point = np.array([-1.2, 1.0])
for step in range(7):
    point = point - np.linalg.solve(mg.hessian(rosenbrock)(point), mg.grad(rosenbrock)(point))
    print(f"step {step}: {point}, height {rosenbrock(point):.1e}")
assert np.allclose(point, 1)
