"""Prints a module so that it reads back as it is."""

import textwrap
from contextlib import suppress

from mlir import ir

from passloom.pipeline.parsing import MLIRError
from passloom_plugin.core.diagnostics import collect_diagnostics

_OPENING, _CLOSING = "module {\n", "}\n"


def text_of(module: ir.Module) -> str:
    """In the custom syntax, unless that loses something, as it does for some iteration ops."""
    text, generic = _without_wrapper(str(module)), _generic(module)
    with suppress(MLIRError), collect_diagnostics(module.context, lambda _: None):
        if _generic(ir.Module.parse(text, module.context)) == generic:
            return text
    return generic


def _generic(module: ir.Module) -> str:
    return str(module.operation.get_asm(print_generic_op_form=True))


def _without_wrapper(text: str) -> str:
    aliases, opening, body = text.partition(_OPENING)
    if not opening or not body.endswith(_CLOSING):
        return text
    return aliases + textwrap.dedent(body.removesuffix(_CLOSING))
