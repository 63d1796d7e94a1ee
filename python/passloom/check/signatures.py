"""In the worker: what the functions and kernels of a module take and return."""

import dataclasses
import re
from dataclasses import dataclass, replace
from typing import Any

from mlir import ir

from passloom.check.interpreter.memory import OPEN_OFFSET
from passloom.compiler.entry import data_type, read_signature
from passloom.compiler.kernel_entry import full_name
from passloom.pipeline.source import Source
from passloom.runtime.signature import DTYPES, DataType, Signature
from passloom_plugin.core.call_graph import defined_functions
from passloom_plugin.core.traversal import ancestors, ops_of
from passloom_plugin.dialects import facts
from passloom_plugin.tiles.cpu.to_vector import TilesToVector
from passloom_plugin.tiles.kernels import declared_block, declared_grid, is_kernel, kernels_in
from passloom_plugin.tiles.sizes import Triple


@dataclass(frozen=True)
class VectorData(DataType):
    """A vector, or a buffer of them. Its shape ends with their lanes."""

    lanes: tuple[int, ...] = ()


@dataclass(frozen=True)
class NarrowData(DataType):
    """Of `bf16` or an integer such as `i4`. Its dtype is wider, so it can only be interpreted."""

    bits: int = 0


@dataclass(frozen=True)
class KernelSignature(Signature):
    """Its name is `module::kernel`."""

    grid: Triple = (1, 1, 1)
    block: Triple = (1, 1, 1)


def callables(module: ir.Module) -> dict[str, ir.Operation]:
    """The functions that have a body, and the kernels."""
    devices = (op for op in ops_of(module.body) if op.name == "gpu.module")
    kernels = (kernel for device in devices for kernel in kernels_in(device))
    return defined_functions(module) | {full_name(kernel): kernel for kernel in kernels}


def signature_of(function: ir.Operation, source: Source | None = None) -> Signature:
    """A kernel is launched with the sizes that it declares, or else as one subgroup."""
    signature = read_signature(function, source or Source(b""), _data_type, "")
    if not is_kernel(function):
        return signature
    *_, module = ancestors(function)
    subgroup_size = facts.subgroup_size(module, TilesToVector().subgroup_size)
    block = declared_block(function) or (subgroup_size, 1, 1)
    grid = declared_grid(function) or (1, 1, 1)
    return KernelSignature(full_name(function), signature.parameters, (), grid=grid, block=block)


def scalar_of(of: ir.Type) -> Any:
    while isinstance(of, ir.ShapedType):
        of = of.element_type
    return of


def _wider(element: ir.Type) -> str | None:
    if (
        isinstance(element, ir.IntegerType)
        and 1 < element.width < 64
        and str(element) not in DTYPES
    ):
        return f"{'u' * element.is_unsigned}i{max(8, 1 << element.width.bit_length())}"
    return "f32" if str(element) == "bf16" else None


def _data_type(of: ir.Type, what: str) -> DataType:
    """A buffer's memory space makes no difference here."""
    element = scalar_of(of)
    if (wider := _wider(element)) is not None:
        widened = re.sub(rf"{element}(?=[>,]|$)", wider, str(of), count=1)
        held = vars(_data_type(ir.Type.parse(widened, of.context), what))
        fields = {each.name: held[each.name] for each in dataclasses.fields(DataType)}
        fields["spelling"] = held["spelling"].replace(wider, str(element), 1)
        return NarrowData(**fields, bits=element.width)
    vector: Any = of.element_type if isinstance(of, ir.MemRefType) else of
    lanes = vector.shape if isinstance(vector, ir.VectorType) and not vector.scalable else None
    plain = of
    if lanes is not None and vector == of:
        plain = ir.RankedTensorType.get(lanes, vector.element_type)
    elif isinstance(of, ir.MemRefType):
        plain = ir.MemRefType.get(of.shape, of.element_type, of.layout)
        if lanes is not None and plain == ir.MemRefType.get(of.shape, vector):
            plain = ir.MemRefType.get([*of.shape, *lanes], vector.element_type)
    declared = data_type(plain, what)
    if declared.strides is not None and "offset: ?" in declared.spelling:
        declared = replace(declared, offset=OPEN_OFFSET)
    if plain != of:
        declared = replace(declared, spelling=str(of))
    return VectorData(**vars(declared), lanes=tuple(lanes)) if lanes else declared
