"""jit: traces a function into a program, guards it, and compiles it to native code.

The compiler sees only primitives. It holds no calculus, and knows nothing of layers or optimizers.
"""

from minigrad.compiler.dispatch import jit
from minigrad.compiler.problems import JitError
