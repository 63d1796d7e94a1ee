"""Takes nested tuples, lists and dicts apart into their leaves, and puts them together again."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

Structure = Hashable
"""None for a leaf, (kind, keys, children) for a container, and (value,) for anything else."""


def flatten(tree: Any, is_leaf: Callable[[Any], bool], leaves: list[Any]) -> Structure:
    """Appends to `leaves`."""
    if is_leaf(tree):
        leaves.append(tree)
        return None
    if isinstance(tree, dict):
        return dict, tuple(tree), tuple([flatten(each, is_leaf, leaves) for each in tree.values()])
    if isinstance(tree, tuple | list):
        return type(tree), None, tuple([flatten(each, is_leaf, leaves) for each in tree])
    return (tree,)


def unflatten(structure: Any, leaves: Iterable[Any]) -> Any:
    return _unflatten(structure, iter(leaves))


def _unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    if len(structure) == 1:
        return structure[0]
    kind, keys, children = structure
    items = [_unflatten(each, leaves) for each in children]
    if keys is not None:
        return dict(zip(keys, items, strict=True))
    return kind._make(items) if hasattr(kind, "_make") else kind(items)
