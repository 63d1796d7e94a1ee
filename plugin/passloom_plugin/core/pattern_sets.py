"""The native pattern set of a context, which all its drivers share.

The bindings leak memory whenever they freeze a set, and one compilation runs dozens of drivers.
So the set has a pattern for every op asked for so far, which hands the op to the running driver.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from mlir import ir, rewrite

Attempt = Callable[[ir.OpView, rewrite.PatternRewriter], bool]
"""Returns whether it has rewritten the op."""


class _Frozen(NamedTuple):
    roots: frozenset[str]
    native: rewrite.FrozenRewritePatternSet


_roots_so_far: set[str] = set()
_frozen: WeakKeyDictionary[ir.Context, _Frozen] = WeakKeyDictionary()
_running: ContextVar[Mapping[str, Sequence[Attempt]]] = ContextVar("attempts")


@contextmanager
def pattern_set(
    context: ir.Context, attempts: Mapping[str, Sequence[Attempt]]
) -> Iterator[rewrite.FrozenRewritePatternSet]:
    """Within the block, the set makes the attempts listed for an op's name until one succeeds."""
    frozen = _frozen.get(context)
    if frozen is None or not frozen.roots.issuperset(attempts):
        _roots_so_far.update(attempts)
        known = filter(context.is_registered_operation, _roots_so_far.copy())
        frozen = _frozen[context] = _freeze(context, frozenset([*attempts, *known]))
    token = _running.set(attempts)
    try:
        yield frozen.native
    finally:
        _running.reset(token)


def _freeze(context: ir.Context, roots: frozenset[str]) -> _Frozen:
    native = rewrite.RewritePatternSet(context)
    for root in roots:
        native.add(root, partial(_declines, root))
    return _Frozen(roots, native.freeze())


def _declines(root: str, op: ir.OpView, rewriter: rewrite.PatternRewriter) -> bool:
    attempts = _running.get().get(root)
    return not (attempts and any(attempt(op, rewriter) for attempt in attempts))
