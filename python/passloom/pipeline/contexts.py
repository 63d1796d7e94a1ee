"""Makes MLIR contexts, and sees that dead ones do not pile up."""

import gc
from weakref import WeakSet

from mlir import ir

from passloom_plugin.handles.dialect import load_dialect

_MOST_UNCHECKED = 8

_unchecked: WeakSet[ir.Context] = WeakSet()
"""Those made since our last collection, and not yet freed."""


def new_context() -> ir.Context:
    context = ir.Context()
    _unchecked.add(context)
    # MLIR's threads would wait for the GIL to report a diagnostic, and would not survive a fork.
    context.enable_multithreading(False)
    load_dialect(context)
    return context


def free_dead_contexts() -> None:
    """Any cycle through a handle, as in a recursive closure, keeps the handle's context.

    That is 3 MB, but Python sees a small object, and may put off a full collection for long.
    """
    if len(_unchecked) >= _MOST_UNCHECKED and gc.isenabled():
        _unchecked.clear()
        gc.collect()
