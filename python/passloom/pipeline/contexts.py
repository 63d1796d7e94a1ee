"""Makes MLIR contexts, and sees that dead ones do not pile up."""

import gc
import sys
import weakref

from mlir import ir

from passloom_plugin.dialects.loom import load_dialect

_MOST_UNCHECKED = 8

_unchecked: list[weakref.ref[ir.Context]] = []
"""Those made since our last collection. A WeakSet's callback would swallow a Ctrl-C."""

_kept: dict[int, list[ir.Module]] = {}
"""By the id of their context."""


def new_context() -> ir.Context:
    context = ir.Context()
    _unchecked[:] = [*(each for each in _unchecked if each()), weakref.ref(context)]
    # MLIR's threads would wait for the GIL to report a diagnostic, and would not survive a fork.
    context.enable_multithreading(False)
    load_dialect(context)
    return context


def keep_while_in_use(module: ir.Module) -> ir.Module:
    """A handle on an op or a value keeps its context alive, but not the module that owns the IR.

    So the modules of a context stay here until nothing else refers to them or to the context.
    """
    _kept.setdefault(id(module.context), []).append(module)
    return module


def _drop_unused_modules() -> None:
    for key, modules in list(_kept.items()):
        # The list refers to each module, and each module to the context. An argument counts too.
        is_held = any(sys.getrefcount(modules[at]) > 2 for at in range(len(modules)))
        if modules and not is_held and sys.getrefcount(modules[0].context) == len(modules) + 1:
            _kept.pop(key, None)


def free_dead_contexts() -> None:
    """Any cycle through a handle, as in a recursive closure, keeps the handle's context.

    That is 3 MB, but Python sees a small object, and may put off a full collection for long.
    """
    _drop_unused_modules()
    if sum(each() is not None for each in _unchecked) >= _MOST_UNCHECKED and gc.isenabled():
        _unchecked.clear()
        gc.collect()
        _drop_unused_modules()
