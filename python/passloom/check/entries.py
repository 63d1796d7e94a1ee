"""In the worker: finds a function again after passes, which may have changed its signature."""

from dataclasses import dataclass, replace

import numpy as np
from mlir import ir

from passloom.check.signatures import KernelSignature, callables, signature_of
from passloom.compiler.entry import data_type
from passloom.runtime.signature import DataType, Parameter, Signature
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.traversal import function_type
from passloom_plugin.formats.forms import listed_forms
from passloom_plugin.tiles.cpu.modules import host_name

_INDEX = Parameter(0, None, DataType("index", np.dtype(np.int64)))


class SignatureChangedError(PassloomError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"@{name} has a new signature that is none of MLIR's usual lowerings of the old one; "
            "check it through a caller that keeps its own"
        )


@dataclass(frozen=True)
class EntryPoint:
    symbol: str
    signature: Signature
    """The function's own if it takes the old arguments as they are; or else the old one."""
    is_lowered: bool
    """Whether only native code can pass it the old arguments."""
    launch_sizes: tuple[np.int64, ...] = ()
    """The grid and the block, which come first once a kernel has become a function."""
    forms: tuple[int, ...] = ()
    """The arguments that a GPU's plan takes once more at the end, in another format."""

    def on_the_host(self) -> "EntryPoint":
        signature = self.signature
        if not isinstance(signature, KernelSignature):
            return self
        sizes = tuple(map(np.int64, (*signature.grid, *signature.block)))
        parameters = (_INDEX,) * len(sizes) + signature.parameters
        symbol = host_name(*signature.name.split("::"))
        return EntryPoint(symbol, Signature(symbol, parameters, ()), self.is_lowered, sizes)


def entry_in(module: ir.Module, old: Signature) -> EntryPoint:
    functions = callables(module)
    entry = _with_forms(EntryPoint(old.name, old, is_lowered=True), module)
    if old.name not in functions:
        entry = entry.on_the_host()
    function = functions.get(entry.symbol)
    if function is None:
        return entry  # It may be in the LLVM dialect.
    old, now = entry.signature, function_type(function)
    if (len(now.inputs), len(now.results)) != (len(old.parameters), len(old.results)):
        return entry
    try:
        new = signature_of(function)
    except PassloomError:
        return entry
    if not all(map(_holds_the_same, _types(old), _types(new))):
        raise SignatureChangedError(old.name)
    kept = replace(old, parameters=new.parameters, results=new.results)
    return replace(entry, signature=kept, is_lowered=False)


def _with_forms(entry: EntryPoint, module: ir.Module) -> EntryPoint:
    for number, of in listed_forms(module.operation):
        old = entry.signature.parameters
        new = (*old, Parameter(len(old), None, data_type(of, "a form")))
        signature = replace(entry.signature, parameters=new)
        entry = replace(entry, signature=signature, forms=(*entry.forms, number))
    return entry


def _types(signature: Signature) -> list[DataType]:
    return [*(each.type for each in signature.parameters), *signature.results]


def _holds_the_same(old: DataType, new: DataType) -> bool:
    """A tensor may become a buffer, or get another sparse format."""
    if old.dtype != new.dtype or old.is_buffer > new.is_buffer:
        return False
    if old.shape is None or new.shape is None:
        return old.shape == new.shape
    return (
        (old.encoding is None) == (new.encoding is None)
        and len(old.shape) == len(new.shape)
        and all(size in (None, was) for was, size in zip(old.shape, new.shape, strict=True))
    )
