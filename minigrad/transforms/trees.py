"""Lists, tuples and dicts, nested to any depth, as a flat list of leaves and a structure.

>>> leaves, structure = flatten({"w": 1, "b": [2, 3]})
>>> unflatten(structure, [10 * leaf for leaf in leaves])
{'w': 10, 'b': [20, 30]}

None is a container that holds nothing. Anything else is a leaf.
"""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

# None for a leaf, or else (the container's type, a dict's keys, the children's structures).
Structure: TypeAlias = tuple[type, tuple[Any, ...] | None, tuple[Any, ...]] | None

_CONTAINERS = (list, tuple, dict)
_NOTHING: Structure = (type(None), None, ())


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves of `tree`, and a hashable description of all the rest."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, leaves)


def _take_apart(tree: Any, leaves: list[Any]) -> Structure:
    kind = type(tree)
    if not (tree is None or isinstance(tree, _CONTAINERS)):
        leaves.append(tree)
        return None
    if tree is None:
        return _NOTHING
    if isinstance(tree, dict):
        children = tuple([_take_apart(child, leaves) for child in tree.values()])
        return OrderedDict if kind is OrderedDict else dict, tuple(tree), children
    if not hasattr(tree, "_fields"):  # a namedtuple keeps its type
        kind = tuple if isinstance(tree, tuple) else list
    return kind, None, tuple([_take_apart(child, leaves) for child in tree])


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The tree of that structure with these leaves."""
    return _put_together(structure, iter(leaves))


def _put_together(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    parts = [_put_together(child, leaves) if child else next(leaves) for child in children]
    if keys is not None:
        return kind(zip(keys, parts, strict=True))
    return kind(parts) if kind is tuple or kind is list else kind(*parts)


def paths(structure: Structure) -> list[str]:
    """How Python reaches each leaf, such as "['b'][0]"."""
    if structure is None:
        return [""]
    _, keys, children = structure
    steps = zip(keys or range(len(children)), children, strict=True)
    return [f"[{key!r}]{rest}" for key, child in steps for rest in paths(child)]


def _count(structure: Structure) -> int:
    return 1 if structure is None else sum(map(_count, structure[2]))


def leaves_like(structure: Structure, tree: Any, what: str, spread: bool = False) -> list[Any]:
    """What `tree` holds for each leaf of `structure`. Dicts may list their keys in any order.

    With `spread`, one value may stand for a whole container.
    """
    if structure is None:
        return [tree]
    _, keys, children = structure
    if spread and not isinstance(tree, _CONTAINERS):
        return [tree] * _count(structure)
    if keys is not None and isinstance(tree, dict) and tree.keys() == set(keys):
        parts = [tree[key] for key in keys]
    elif keys is None and isinstance(tree, (list, tuple)) and len(tree) == len(children):
        parts = list(tree)
    elif structure == _NOTHING:
        parts = []
    else:
        wanted = f"a tuple of {len(children)}" if keys is None else f"a dict of {list(keys)}"
        found = f"a {type(tree).__name__}"
        if isinstance(tree, _CONTAINERS):
            found += f" of {list(tree) if isinstance(tree, dict) else len(tree)}"
        raise ValueError(f"{what}: expected {wanted}, but got {found}.")
    pairs = zip(children, parts, strict=True)
    return [leaf for child, part in pairs for leaf in leaves_like(child, part, what, spread)]
