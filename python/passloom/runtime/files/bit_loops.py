"""Compiles a rule on bit strings into one loop over the text, which takes 64 bytes at a time."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from passloom.runtime.files.bit_strings import Scan
from passloom.runtime.files.llvm_jit import compile_function

_STEP = 64
_MOST_TO_OPTIMIZE = 200
"""Instructions. A longer loop would be ready too late for the file that is being read."""
_LOOP = """
define void @scan(ptr %text, i64 %steps, ptr noalias %slots) nounwind {{
entry:
  br label %test
test:
  %step = phi i64 [0, %entry], [%next, %body]
  %is_inside = icmp ult i64 %step, %steps
  br i1 %is_inside, label %body, label %exit
body:
  %address = getelementptr <64 x i8>, ptr %text, i64 %step
  %codes = load <64 x i8>, ptr %address, align 1
  {body}
  %next = add i64 %step, 1
  br label %test
exit:
  ret void
}}
"""


@dataclass(frozen=True)
class _Word:
    """The part of a bit string that one step of the loop sees, as an i64 of LLVM IR."""

    step: "_Step"
    name: str

    def __str__(self) -> str:
        return self.name

    def __and__(self, other: "_Word") -> "_Word":
        return self.step.word(f"and i64 {self}, {other}")

    def __or__(self, other: "_Word") -> "_Word":
        return self.step.word(f"or i64 {self}, {other}")

    def __xor__(self, other: "_Word") -> "_Word":
        return self.step.word(f"xor i64 {self}, {other}")

    def __invert__(self) -> "_Word":
        return self.step.word(f"xor i64 {self}, -1")


def compile_scan(rule: Callable[[Scan[_Word]], Sequence[int]]) -> Callable[[bytes], list[int]]:
    """The rule must return its totals as it gets them: here each is the number of a slot."""
    step = _Step()
    wanted = rule(step)
    source = _LOOP.format(body="\n  ".join(step.instructions))
    level = 1 if len(step.instructions) <= _MOST_TO_OPTIMIZE else 0
    address = compile_function(source, "scan", level)
    run = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_void_p)(address)
    new_slots = ctypes.c_int64 * step.slot_count

    def scan(text: bytes) -> list[int]:
        whole, totals = len(text) // _STEP, new_slots()
        run(text, whole, totals)
        run(text[whole * _STEP :].ljust(_STEP, b"\0"), 1, totals)
        return [totals[slot] for slot in wanted]

    return scan


class _Step(Scan[_Word]):
    """Writes the loop's body. Carries and totals pass to the next step in slots that start at 0."""

    def __init__(self) -> None:
        self.instructions: list[str] = []
        self.slot_count = 0

    def digits(self) -> _Word:
        values = self._value(f"sub <64 x i8> %codes, splat (i8 {ord('0')})")
        return self._packed(self._value(f"icmp ult <64 x i8> {values}, splat (i8 10)"))

    def any_of(self, characters: bytes) -> _Word:
        found = (self._value(f"icmp eq <64 x i8> %codes, splat (i8 {each})") for each in characters)
        return self._packed(reduce(lambda a, b: self._value(f"or <64 x i1> {a}, {b}"), found))

    def may_have(self, characters: bytes) -> bool:
        return True

    def with_start(self, places: _Word) -> _Word:
        return places | self._whether(f"eq i64 {self._from_last_step(1)}, 0")

    def following(self, places: _Word) -> _Word:
        before = self._from_last_step(places)
        return self.word(f"call i64 @llvm.fshl.i64(i64 {places}, i64 {before}, i64 1)")

    def add(self, run: _Word, places: _Word) -> _Word:
        part = self.word(f"add i64 {run}, {places}")

        def carry_out(carry_in: _Word) -> _Word:
            passed_on = self._whether(f"eq i64 {part}, -1") & carry_in
            return self._whether(f"ult i64 {part}, {places}") | passed_on

        return self.word(f"add i64 {part}, {self._update_new_slot(carry_out)}")

    def count(self, places: _Word) -> int:
        return self._total("add", self.word(f"call i64 @llvm.ctpop.i64(i64 {places})"))

    def is_any(self, places: _Word) -> int:
        return self._total("or", places)

    def word(self, instruction: str) -> _Word:
        return _Word(self, self._value(instruction))

    def _value(self, instruction: str) -> str:
        name = f"%v{len(self.instructions)}"
        self.instructions.append(f"{name} = {instruction}")
        return name

    def _packed(self, flags: str) -> _Word:
        return self.word(f"bitcast <64 x i1> {flags} to i64")

    def _whether(self, comparison: str) -> _Word:
        flag = self._value(f"icmp {comparison}")
        return self.word(f"zext i1 {flag} to i64")

    def _from_last_step(self, value: _Word | int) -> _Word:
        return self._update_new_slot(lambda _: value)

    def _total(self, combiner: str, term: _Word) -> int:
        self._update_new_slot(lambda so_far: self.word(f"{combiner} i64 {so_far}, {term}"))
        return self.slot_count - 1

    def _update_new_slot(self, update: Callable[[_Word], _Word | int]) -> _Word:
        """Returns what the slot held."""
        address = self._value(f"getelementptr i64, ptr %slots, i64 {self.slot_count}")
        self.slot_count += 1
        old = self.word(f"load i64, ptr {address}")
        self.instructions.append(f"store i64 {update(old)}, ptr {address}")
        return old
