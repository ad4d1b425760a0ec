"""Functions that take a function and return a new one: its gradient, or its batched form."""

from minigrad.transforms.checking import gradcheck
from minigrad.transforms.derivatives import grad, jvp, value_and_grad, vjp
from minigrad.transforms.jacobians import hessian, jacobian
from minigrad.transforms.mapping import vmap
