"""Functions that take a function and return a new one: its gradient, or its batched form."""
