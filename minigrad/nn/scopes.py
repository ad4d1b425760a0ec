"""Which layer made a node. A scope is one call of a module: (the module, the scope around it)."""

from typing import Any

Scope = tuple[Any, Any] | None


def scope_path(scope: Scope) -> str:
    """The module's name as seen from the outermost one, such as "encoder.0"; "" for that one."""
    names = []
    while scope is not None and scope[1] is not None:
        module, scope = scope
        inside = scope[0].named_modules()
        names.append(next((name for name, m in inside if m is module), type(module).__name__))
    return ".".join(filter(None, reversed(names)))
