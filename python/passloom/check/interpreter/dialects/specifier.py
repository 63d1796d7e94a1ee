"""Storage specifiers: the sizes that go with the buffers of a sparse tensor.

One is held as the struct that it lowers to, so that a cast between the two changes nothing.
"""

from collections.abc import Sequence
from typing import Any

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.llvm import Aggregate, Path
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.poison import Poison, defined
from passloom.check.interpreter.storage import VALUES, StoredField, fields_of, sharers
from passloom.check.interpreter.types import Opaque, Specifier, Type
from passloom_plugin.formats.encoding import Encoding

LEVEL_SIZES, BUFFER_SIZES, SLICE_OFFSETS, SLICE_STRIDES = range(4)


def blank(op: Op) -> Aggregate:
    return Aggregate(Poison(op, "a field that was never set"), {})


def holds_specifiers(of: Type) -> bool:
    return isinstance(of, Specifier) or (isinstance(of, Opaque) and "llvm.struct" in of.spelling)


def specifier_of(arrays: Sequence[Sequence[int]]) -> Aggregate:
    """An argument, from the sizes of its levels and those of its buffers."""
    members: dict[Path, int] = {
        (n, at): int(size) for n, sizes in enumerate(arrays) for at, size in enumerate(sizes)
    }
    return Aggregate(None, members)


@rule("sparse_tensor.storage_specifier.init")
def init(frame: Frame, op: Op, *source: Aggregate) -> Aggregate:
    """Only the buffer sizes start defined: as those of the source, or as zero."""
    specifier = blank(op)
    for number in range(len(fields_of(op.type.encoding))):
        slot = BUFFER_SIZES, number
        specifier = specifier.set(slot, source[0].get(slot) if source else 0)
    return specifier


@rule("sparse_tensor.storage_specifier.get")
def get(frame: Frame, op: Op, specifier: Aggregate) -> Any:
    return specifier.get(_slot(op, op.operands[0].type.encoding))


@rule("sparse_tensor.storage_specifier.set", takes_poison=True)
def set_(frame: Frame, op: Op, specifier: Aggregate, size: Any) -> Any:
    return defined(specifier).set(_slot(op, op.type.encoding), size)


def _slot(op: Op, encoding: Encoding) -> Path:
    kind, level = op.keyword("specifierKind"), op.attributes.get("level", 0)
    match kind:
        case "lvl_sz":
            return LEVEL_SIZES, level
        case "dim_offset" | "dim_stride" if encoding.is_slice:
            return SLICE_OFFSETS if kind == "dim_offset" else SLICE_STRIDES, level
        case "pos_mem_sz":
            field = StoredField("positions", level)
        case "crd_mem_sz":
            field = StoredField("coordinates", sharers(encoding, level)[0])
        case _:
            field = VALUES if kind == "val_mem_sz" else StoredField(str(kind))
    if field not in fields_of(encoding):
        raise UndefinedBehaviourError(f"the format has no '{kind}' at level {level}")
    return BUFFER_SIZES, fields_of(encoding).index(field)
