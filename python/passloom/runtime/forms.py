"""Gives a further form of an argument the very entries that its declared format has."""

import functools
from collections.abc import Callable
from typing import Any

from passloom.runtime.arguments import Binder, Bound, binder
from passloom.runtime.signature import DataType, Signature
from passloom.storage.packing import pack
from passloom.storage.residence import as_tensor, device_of
from passloom.storage.tensors import Tensor
from passloom.storage.unpacking import unpack
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.named import coo_levels

Bind = Callable[..., Bound]


def binders_of(signature: Signature, make: Callable[[DataType], Bind]) -> list[tuple[int, Bind]]:
    """For all that the code takes, each with the number of the argument that it reads."""
    binders = [make(each.type) for each in signature.passed]
    for at, form in enumerate(signature.forms, len(signature.parameters)):
        declared = signature.parameters[form.argument].type
        if declared.encoding and declared.encoding.pads:
            entries = functools.partial(_entries, declared, binder(declared, None))
            binders[at] = functools.partial(_bind_entries, binders[at], entries)
    return [(each.number, bind) for each, bind in zip(signature.passed, binders, strict=True)]


def _bind_entries(bind: Bind, entries: Callable[[Any], Tensor], argument: Any, *rest: Any) -> Bound:
    return bind(entries(argument), *rest)


def _entries(declared: DataType, bind: Binder, argument: Any) -> Tensor:
    """The zeros in a block are among them, though a conversion would drop those."""
    kept = as_tensor(argument)._converted if isinstance(argument, Tensor) else {}
    if declared not in kept:
        assert declared.encoding is not None
        _, shape, buffers = bind(as_tensor(argument).to("cpu") if device_of(argument) else argument)
        listed = Encoding(coo_levels(len(shape)))
        entries = unpack(shape, declared.encoding, buffers)
        kept[declared] = Tensor(shape, listed, pack(shape, listed, *entries))
    return kept[declared]
