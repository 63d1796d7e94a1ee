"""Finds the kernel to launch, and reads its types."""

from dataclasses import replace

from mlir import ir

from passloom.compiler.entry import data_type
from passloom.runtime.signature import DataType
from passloom_plugin.core.call_graph import defined_functions
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.core.memrefs import is_plain
from passloom_plugin.core.traversal import ancestors, symbol_name
from passloom_plugin.tiles.kernels import is_workgroup, kernels_in


def find_kernel(module: ir.Module, name: str | None) -> ir.Operation | None:
    """The kernel `name` or `module::name`, or the only one. None if the entry is a function."""
    kernels, functions = kernels_in(module.operation), defined_functions(module)
    wanted = None if name is None else name.replace("@", "")
    if not kernels or wanted in functions or (wanted is None and functions):
        return None
    found = [each for each in kernels if wanted in (None, symbol_name(each), full_name(each))]
    if len(found) == 1:
        return found[0]
    problem = "name the kernel to compile" if found else f"there is no kernel or function @{wanted}"
    listed = ", ".join(f"@{each}" for each in [*map(full_name, kernels), *functions])
    raise PassloomError(f"{problem}; the module defines: {listed}")


def full_name(kernel: ir.Operation) -> str:
    return f"{symbol_name(next(ancestors(kernel)))}::{symbol_name(kernel)}"


def kernel_data_type(of: ir.Type, what: str) -> DataType:
    """A buffer of vectors is an array with one more dimension."""
    if isinstance(of, ir.RankedTensorType):
        raise PassloomError(f"{what} has the type {of}, but a kernel takes memrefs and scalars")
    if not isinstance(of, ir.MemRefType):
        return data_type(of, what)
    if is_workgroup(of):
        raise PassloomError(f"{what} is in workgroup memory, which a launch cannot pass")
    element = of.element_type
    if not isinstance(element, ir.VectorType):
        plain = ir.MemRefType.get(of.shape, element, of.layout)
    elif not _is_packed(element):
        raise PassloomError(f"{what} holds {element}, which memory pads or packs unlike NumPy")
    elif not is_plain(of):
        raise PassloomError(f"{what} has the type {of}, but a buffer of vectors takes no layout")
    else:
        plain = ir.MemRefType.get([*of.shape, *element.shape], element.element_type)
    return replace(data_type(plain, what), spelling=str(of))


def _is_packed(vector: ir.VectorType) -> bool:
    is_bits = isinstance(vector.element_type, ir.IntegerType) and vector.element_type.width < 8
    is_flat = vector.rank == 1 and not vector.scalable
    return is_flat and not is_bits and vector.shape[0].bit_count() == 1
