"""Runs the PTX that LLVM writes, for kernels without calls.

Each warp runs alone until the next barrier, so a missing barrier gives wrong values. All stores are
seen at once, so a fence does nothing.
"""

import itertools
import math
import re
from contextlib import ExitStack

import numpy as np

from support.cuda import wmma
from support.cuda.memory import FaultError
from support.cuda.scalars import TYPES, compute, updated

_VARIABLE = re.compile(
    r"\.(global|shared|local|const) \.align (\d+) \.\w(\d+) ([\w$]+)"
    r"(?:\[(\d+)\])?(?: = \{(.*?)\})?;"
)
_ENDED = 1 << 30
_OF_A_WARP = ("wmma", "bar", "shfl")


class Program:
    def __init__(self, ptx, entry):
        ptx = re.sub(r"[ \t]+", " ", re.sub(r"//.*", "", ptx))
        found = re.search(
            rf"\.entry {re.escape(entry)}\((.*?)\).*?^\{{(.*?)^\}}$", ptx, re.S | re.M
        )
        if found is None:
            raise LookupError(entry)
        declared = re.findall(r"\.param[^,]*? \.\w(\d+)[^,]* ([\w$]+)(?:\[(\d+)\])?", found[1])
        self.parameters = {name: int(bits) // 8 * int(n or 1) for bits, name, n in declared}
        self.variables = _VARIABLE.findall(ptx)
        self.labels, self.instructions = {}, []
        for statement in found[2].split(";"):
            *labels, text = re.split(r"(\$\w+):", statement)
            self.labels |= dict.fromkeys(labels[1::2], len(self.instructions))
            # A brace before an instruction opens or closes a scope.
            if parts := re.fullmatch(r"[\s{}]*(?:@(\S+) )?([a-z][\w.:]*)(.*)", text, re.S):
                name, *modifiers = parts[2].split(".")
                operands = [
                    re.findall(r"[^\s,{}]+", each) if each.startswith("{") else each
                    for each in re.findall(r"\{.*?\}|[^\s,]+", parts[3], re.S)
                ]
                self.instructions.append((parts[1], name, modifiers, operands))

    def launch(self, memory, arguments, grid, block):
        """`arguments` has the bits of each parameter."""
        parameters = dict(zip(self.parameters, arguments, strict=True))
        for block_id in itertools.product(*map(range, grid)):
            with ExitStack() as held, np.errstate(all="ignore"):
                names = {}
                for special, sizes in ("ctaid", block_id), ("nctaid", grid), ("ntid", block):
                    names |= {f"%{special}.{x}": n for x, n in zip("xyz", sizes, strict=True)}
                for space, alignment, bits, name, count, content in self.variables:
                    size = int(count or 1) * int(bits) // 8
                    size += -size % int(alignment)
                    copies = math.prod(block) if space == "local" else 1
                    start = memory.allocate(size * copies, int(alignment))
                    held.callback(memory.free, start)
                    if space in ("global", "const"):
                        values = np.uint8([int(each) for each in content.split(",") if each])
                        memory.write(
                            start + np.arange(size), np.pad(values, (0, size - len(values)))
                        )
                    names[name] = start + size * np.arange(copies) if copies > 1 else start
                starts = range(0, math.prod(block), 32)
                warps = [
                    Warp(memory, parameters, names, first, block).run(self) for first in starts
                ]
                while warps:
                    warps = [warp for warp in warps if next(warp, None)]


class Warp:
    def __init__(self, memory, parameters, names, first, block):
        self.memory, self._parameters = memory, parameters
        threads = first + np.arange(32)
        self._next = np.where(threads < math.prod(block), 0, _ENDED)
        threads = threads % math.prod(block)
        z, y, x = np.unravel_index(threads, block[::-1])
        names = {name: each[threads] if np.ndim(each) else each for name, each in names.items()}
        names |= {"%tid.x": x, "%tid.y": y, "%tid.z": z, "%laneid": np.arange(32)}
        self._values = {name: np.full(32, each, np.uint64) for name, each in names.items()}

    def run(self, program):
        """Yields at each barrier. Threads wait for each other at instructions of a whole warp."""
        joins = [at for at, each in enumerate(program.instructions) if each[1] in _OF_A_WARP]
        while (at := self._next.min()) < _ENDED:
            if self._next.max() > at:
                at = min(set(self._next).difference(joins, [_ENDED]), default=at)
            guard, name, modifiers, operands = program.instructions[at]
            self._active = self._next == at
            self._next[self._active] += 1
            if guard:
                self._active &= self.read(guard.lstrip("!"), TYPES["pred"]) ^ guard.startswith("!")
            if name in ("bra", "ret"):
                self._next[self._active] = program.labels[operands[0]] if operands else _ENDED
            elif name == "bar":
                if "warp" not in modifiers:
                    yield True
            elif name not in ("fence", "membar") and self._active.any():
                self._execute(name, modifiers, operands)

    def read(self, operand, dtype):
        if operand in self._values:
            bits = self._values[operand]
        elif operand[0] == "%":
            bits = np.full(32, 0xDEAD_BEEF_DEAD_BEEF, np.uint64)
        else:
            number = re.sub(r"^0[fd]", "0x", operand).removesuffix("U")
            bits = np.full(32, int(number, 0) % 2**64, np.uint64)
        if dtype == TYPES["pred"]:
            return bits != 0
        values = bits.astype(f"u{dtype.itemsize}").view(dtype.base)
        return values.reshape(32, *dtype.shape)

    def write(self, register, values):
        if values.dtype.kind == "f":
            values = np.ascontiguousarray(values).reshape(-1).view(f"u{values.nbytes // 32}")
        old = self._values.get(register, np.uint64(0))
        self._values[register] = np.where(self._active, values.astype(np.uint64), old)

    def address(self, operand):
        base, _, offset = operand.strip("[]").partition("+")
        return self.read(base, TYPES["s64"]) + int(offset or 0)

    def _execute(self, name, modifiers, operands):
        if name == "wmma":
            if not self._active.all():
                raise FaultError("only part of a warp reaches a wmma instruction")
            wmma.execute(self, modifiers, operands)
        elif name == "shfl":
            self._shuffle(modifiers[1], *operands)
        elif name == "ld" and "param" in modifiers:
            self._load_parameter(TYPES[modifiers[-1]], *operands)
        elif name in ("atom", "red"):
            self._atomic(modifiers, *([None] if name == "red" else []), *operands)
        elif name in ("ld", "st"):
            self._access(name == "ld", TYPES[modifiers[-1]], operands)
        elif name == "mov":
            self._move(TYPES[modifiers[-1]], *operands)
        elif name == "cvt" and modifiers[-2] == "f16x2":
            halves = [self.read(each, TYPES["f32"]) for each in operands[:0:-1]]
            self.write(operands[0], np.stack(halves, 1).astype(np.float16))
        else:

            def source(number, dtype):
                return self.read(operands[1 + number], dtype)

            source.count = len(operands) - 1
            result = compute(name, modifiers, source)
            targets = operands[0].split("|")  # A comparison of f16x2 has two.
            for target, part in zip(targets, result.T if targets[1:] else [result], strict=True):
                self.write(target, part)

    def _shuffle(self, mode, targets, *operands):
        value, offset, limits, members = (self.read(each, TYPES["u32"]) for each in operands)
        assert (limits < 32).all(), "segments of a warp are not simulated"
        lane, offset = np.arange(32), offset.astype(int) % 32
        sources = {"up": lane - offset, "down": lane + offset, "bfly": lane ^ offset, "idx": offset}
        is_valid = sources[mode] >= limits if mode == "up" else sources[mode] <= limits
        source = np.where(is_valid, sources[mode], lane)
        is_defined = (members >> lane & members >> source & 1) & self._active[source]
        if not is_defined[self._active].all():
            raise FaultError("a shuffle involves a lane that takes no part in it")
        for target, result in zip(targets.split("|"), (value[source], is_valid), strict=False):
            self.write(target, result)

    def _load_parameter(self, dtype, registers, place):
        name, _, offset = place.strip("[]").partition("+")
        for number, register in enumerate(
            registers if isinstance(registers, list) else [registers]
        ):
            bits = self._parameters[name] >> 8 * (int(offset or 0) + number * dtype.itemsize)
            self.write(register, self.read(str(bits), dtype))

    def _atomic(self, modifiers, target, place, *sources):
        """The lanes take turns, so those that meet at one address all count."""
        dtype, addresses = TYPES[modifiers[-1]], self.address(place)
        sources, old = [self.read(each, dtype) for each in sources], np.zeros(32, dtype)
        waiting = np.flatnonzero(self._active)
        while len(waiting):
            at, firsts = np.unique(addresses[waiting], return_index=True)
            lanes, waiting = waiting[firsts], np.delete(waiting, firsts)
            old[lanes] = self.memory.read(at, dtype)
            self.memory.write(at, updated(modifiers, old[lanes], *(x[lanes] for x in sources)))
        if target:
            self.write(target, old)

    def _access(self, is_load, dtype, operands):
        registers, place = operands if is_load else operands[::-1]
        registers = registers if isinstance(registers, list) else [registers]
        addresses = self.address(place)[self._active]
        if (addresses % (dtype.itemsize * len(registers))).any():
            raise FaultError("misaligned address")
        for number, register in enumerate(registers):
            at = addresses + number * dtype.itemsize
            if is_load:
                values = np.zeros(32, dtype)
                values[self._active] = self.memory.read(at, dtype)
                self.write(register, values)
            else:
                self.memory.write(at, self.read(register, dtype)[self._active])

    def _move(self, dtype, target, source):
        """A list of registers stands for their bits, side by side."""
        if isinstance(source, list):
            part = np.dtype(f"u{dtype.itemsize // len(source)}")
            self.write(target, np.stack([self.read(x, part) for x in source], 1).view(dtype)[:, 0])
        elif isinstance(target, list):
            parts = self.read(source, dtype)[:, None].view(f"u{dtype.itemsize // len(target)}")
            for register, part in zip(target, parts.T, strict=True):
                self.write(register, part)
        else:
            self.write(target, self.read(source, dtype))
