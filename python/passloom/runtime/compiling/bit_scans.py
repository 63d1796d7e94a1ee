"""Compiles a rule on bit strings into one loop over the text, which takes 64 bytes at a time."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from mlir import ir

from passloom.pipeline.contexts import new_context
from passloom.runtime.compiling.support import load_for_good
from passloom.runtime.files.bit_strings import Scan
from passloom_plugin.core import indices as ix
from passloom_plugin.core import llvm
from passloom_plugin.core.building import Value, Values, constant, create, emit, integer
from passloom_plugin.core.control import for_loop

_NAME = "scan"
_STEP = 64


@dataclass(frozen=True)
class _Word:
    """The part of a bit string that one step of the loop sees."""

    value: Value

    def __and__(self, other: "_Word") -> "_Word":
        return _Word(emit("arith.andi", self.value, other.value))

    def __or__(self, other: "_Word") -> "_Word":
        return _Word(emit("arith.ori", self.value, other.value))

    def __xor__(self, other: "_Word") -> "_Word":
        return _Word(emit("arith.xori", self.value, other.value))

    def __invert__(self) -> "_Word":
        return self ^ _Word(llvm.word(-1))


def compile_scan(rule: Callable[[Scan[_Word]], Sequence[int]]) -> Callable[[bytes], list[int]]:
    """The rule must return its totals as it gets them: here each is the number of a slot."""
    with new_context(), ir.Location.unknown():
        module, pointer = ir.Module.create(), llvm.pointer_type()
        with ir.InsertionPoint(module.body):
            block = llvm.define(_NAME, [pointer, integer(64), pointer])
        start, steps, slots = block.arguments
        step, wanted = _Step(slots), list[int]()

        def body(_: Value, at: Values) -> Values:
            step.read(at[0])
            wanted.extend(rule(step))
            return [llvm.offset(at[0], _STEP)]

        with ir.InsertionPoint(block):
            for_loop(0, ix.cast(steps, ir.IndexType.get()), [start], body)
            create("llvm.return")
    # LLVM's optimizer would double the time to compile, and leave the loop no faster.
    address = load_for_good(str(module), [_NAME], optimize=False)[_NAME]
    run = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_void_p)(address)
    new_slots = ctypes.c_int64 * step.slot_count

    def scan(text: bytes) -> list[int]:
        whole, totals = len(text) // _STEP, new_slots()
        run(text, whole, totals)
        run(text[whole * _STEP :].ljust(_STEP, b"\0"), 1, totals)
        return [totals[slot] for slot in wanted]

    return scan


class _Step(Scan[_Word]):
    """Builds the loop's body. Carries and totals pass to the next step in slots that start at 0."""

    def __init__(self, slots: Value) -> None:
        self._slots, self.slot_count = slots, 0

    def read(self, address: Value) -> None:
        self._codes = llvm.load(address, ir.VectorType.get([_STEP], integer(8)))

    def digits(self) -> _Word:
        values = emit("arith.subi", self._codes, constant(self._codes.type, ord("0")))
        return _packed(ix.less(values, constant(values.type, 10)))

    def any_of(self, characters: bytes) -> _Word:
        found = (ix.equal(self._codes, constant(self._codes.type, each)) for each in characters)
        return _packed(reduce(partial(emit, "arith.ori"), found))

    def may_have(self, characters: bytes) -> bool:
        return True

    def with_start(self, places: _Word) -> _Word:
        is_first = ix.equal(self._from_last_step(llvm.word(1)), llvm.word(0))
        return places | _Word(_widened(is_first))

    def following(self, places: _Word) -> _Word:
        before = self._from_last_step(places.value)
        return _Word(emit("llvm.intr.fshl", places.value, before, llvm.word(1), to=before.type))

    def add(self, run: _Word, places: _Word) -> _Word:
        total = emit("arith.addi", run.value, places.value)
        carry = ix.less(total, places.value)
        return _Word(emit("arith.addi", total, self._from_last_step(_widened(carry))))

    def count(self, places: _Word) -> int:
        return self._total("arith.addi", emit("math.ctpop", places.value))

    def is_any(self, places: _Word) -> int:
        return self._total("arith.ori", places.value)

    def fills_64_bits(self, places: _Word) -> int:
        return self._total("arith.ori", _widened(ix.equal(places.value, llvm.word(-1))))

    def _from_last_step(self, value: Value) -> Value:
        return self._update_new_slot(lambda _: value)

    def _total(self, combiner: str, term: Value) -> int:
        self._update_new_slot(lambda so_far: emit(combiner, so_far, term))
        return self.slot_count - 1

    def _update_new_slot(self, update: Callable[[Value], Value]) -> Value:
        """Returns what the slot held."""
        address = llvm.offset(self._slots, 8 * self.slot_count)
        self.slot_count += 1
        old = llvm.load(address, integer(64))
        llvm.store(update(old), address)
        return old


def _packed(flags: Value) -> _Word:
    return _Word(emit("llvm.bitcast", flags, to=integer(64)))


def _widened(flag: Value) -> Value:
    return emit("arith.extui", flag, to=integer(64))
