"""The rule for `memref.atomic_rmw`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mlir import ir
from mlir.dialects.arith import AtomicRMWKind

from passloom_plugin.core.building import Value, emit, integer, read_integer
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.tiles.spirv.arguments import declare_binding
from passloom_plugin.tiles.spirv.buffers import ShaderBuffer
from passloom_plugin.tiles.spirv.floats import extreme
from passloom_plugin.tiles.spirv.instructions import bitcast, bits, literal, predicate
from passloom_plugin.tiles.spirv.memory import note_store
from passloom_plugin.tiles.spirv.reals import Real
from passloom_plugin.tiles.spirv.structure import Variable, repeat
from passloom_plugin.tiles.spirv.translation import Rules, Translation
from passloom_plugin.tiles.spirv.types import STORAGE_BUFFER, WORKGROUP, bits_of, enum

RULES = Rules()

_INSTRUCTIONS = {
    "addi": "IAdd",
    "andi": "And",
    "ori": "Or",
    "xori": "Xor",
    "maxs": "SMax",
    "maxu": "UMax",
    "mins": "SMin",
    "minu": "UMin",
}
_FLOAT_UPDATES: dict[str, Callable[[Real, Real], Real]] = {
    "addf": Real.__add__,
    "maximumf": partial(extreme, largest=True, keeps_nan=True),
    "minimumf": partial(extreme, largest=False, keeps_nan=True),
    "maxnumf": partial(extreme, largest=True, keeps_nan=False),
    "minnumf": partial(extreme, largest=False, keeps_nan=False),
}


@RULES.on("memref.atomic_rmw")
def _atomic(
    t: Translation, op: ir.Operation, value: Value, buffer: ShaderBuffer, *at: Value
) -> Value:
    kind, width = AtomicRMWKind(read_integer(op, "kind")).name, bits_of(value.type)
    if kind not in _INSTRUCTIONS | _FLOAT_UPDATES or width < 32:
        raise PassError(op, f"Vulkan has no atomic '{kind}' on {value.type}")
    if buffer.storage != STORAGE_BUFFER and (buffer.storage, value.type) != (
        WORKGROUP,
        integer(32),
    ):
        raise PassError(
            op, "Vulkan's atomics take an argument's buffer, or workgroup memory of i32"
        )
    if width == 64:
        t.shader.require("Int64Atomics")
    note_store(t, buffer)
    if kind in _FLOAT_UPDATES:
        place = _as_integers(t, buffer).pointer(buffer.position(at))
        return _swap_until_unchanged(place, value, _FLOAT_UPDATES[kind])
    return emit(
        f"spirv.Atomic{_INSTRUCTIONS[kind]}",
        buffer.pointer(buffer.position(at)),
        value,
        to=value.type,
        memory_scope=enum("scope", "Workgroup" if buffer.storage == WORKGROUP else "QueueFamily"),
        semantics=enum("memory_semantics", "None"),
    )


def _as_integers(t: Translation, buffer: ShaderBuffer) -> ShaderBuffer:
    """Atomics on floats are extensions, so a second variable shows the same buffer as bits."""
    assert buffer.argument is not None
    element = integer(bits_of(buffer.element))
    address = declare_binding(t.shader, t.shader.interface.bindings.index(buffer.argument), element)
    return replace(buffer, address=address, element=element)


def _swap_until_unchanged(
    place: Value, value: Value, update: Callable[[Real, Real], Real]
) -> Value:
    """Each failed swap tells what is there now. The first guess is 0, as a load would be a race."""
    seen = Variable.holding(literal(integer(bits_of(value.type)), 0))

    def fails() -> Value:
        expected = seen.get()
        new = update(Real(bitcast(expected, value.type)), Real(value))
        found = emit(
            "spirv.AtomicCompareExchange",
            place,
            bits(new.value),
            expected,
            to=expected.type,
            memory_scope=enum("scope", "QueueFamily"),
            equal_semantics=enum("memory_semantics", "None"),
            unequal_semantics=enum("memory_semantics", "None"),
        )
        seen.set(found)
        return predicate("INotEqual", found, expected)

    repeat(fails, lambda: None)
    return bitcast(seen.get(), value.type)
