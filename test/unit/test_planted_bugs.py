"""The checker catches bugs that are planted in copies of our own passes."""

import importlib
import inspect
import itertools
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from passloom.check import Kind
from passloom_plugin.core import registry
from passloom_plugin.core.registry import registered_passes
from passloom_plugin.lowering.lower import Lower

ROOT = Path(__file__).parents[2]
ITERATION = ROOT / "test/lit/sparse/iteration/programs"
SPECIFIER = ROOT / "test/lit/sparse/specifier/programs"
COPIES = itertools.count()

NARROW_COORDINATES = """
#V = #sparse_tensor.encoding<{map = (i) -> (i : compressed), crdWidth = 8}>
func.func @coordinates(%v: tensor<?xf64, #V>) {
  %space = sparse_tensor.extract_iteration_space %v lvls = 0
      : tensor<?xf64, #V> -> !sparse_tensor.iter_space<#V, lvls = 0>
  sparse_tensor.iterate %it in %space at(%i) : !sparse_tensor.iter_space<#V, lvls = 0> {
    vector.print %i : index
  }
  return
}"""
NEW_SPECIFIER = """
!S = !sparse_tensor.storage_specifier<#sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>
func.func @stored() -> index {
  %new = sparse_tensor.storage_specifier.init : !S
  %count = sparse_tensor.storage_specifier.get %new val_mem_sz : !S
  return %count : index
}"""
COPY_FLAG = """
func.func @copy(%flag: i1) -> i1 {
  %cell = memref.alloca() : memref<i1>
  memref.store %flag, %cell[] : memref<i1>
  %copy = memref.load %cell[] : memref<i1>
  return %copy : i1
}"""


@dataclass(frozen=True)
class Bug:
    pass_name: str
    right: str
    wrong: str
    program: Path | str
    cause: str = "printed output"
    imports: tuple[str, ...] = ()
    """The chain of modules from the pass to the bug, if that lies in another file."""


COLLAPSE, TO_SCF, TO_LLVM = "loom-space-collapse", "loom-iteration-to-scf", "loom-specifier-to-llvm"
WALK, STORED = "sparse.iteration.walk", "formats.stored"
BUGS = {
    "a dropped effect": Bug(
        COLLAPSE,
        "if not is_pure(op):",
        "if False:",
        ITERATION / "effect_before.mlir",
        "lost output",
    ),
    "swapped coordinates": Bug(
        COLLAPSE,
        "*coordinates[count:], iterator",
        "*coordinates[:count], iterator",
        ITERATION / "csr_coords.mlir",
    ),
    "carried values in the wrong slots": Bug(
        COLLAPSE,
        "carried[slot] for slot in self.slots",
        "carried[slot] for slot in self.slots[::-1]",
        ITERATION / "args_two.mlir",
    ),
    "a lost result": Bug(
        COLLAPSE,
        "[results.get(slot, value) for slot",
        "[value for slot",
        ITERATION / "csr_sum.mlir",
    ),
    "the smallest case first": Bug(
        TO_SCF, "key=len, reverse=True", "key=len", ITERATION / "coiterate_union.mlir"
    ),
    "a value from the next position": Bug(
        TO_SCF,
        "first = storage.value(batch, position)",
        "first = storage.value(batch, ix.add(position, 1))",
        ITERATION / "csr_sum.mlir",
        "undefined behaviour",
    ),
    "a loop that starts one late": Bug(
        TO_SCF,
        "return start, stop",
        "return ix.add(start, 1), stop",
        ITERATION / "dcsr_sum.mlir",
        imports=(WALK,),
    ),
    "shared coordinates read without their stride": Bug(
        TO_SCF,
        "ix.mul(at, len(field.levels))",
        "at",
        (ITERATION / "coo_coords.mlir").read_text().replace("(soa)", ""),
        imports=(STORED,),
    ),
    "coordinates extended with a sign": Bug(
        TO_SCF,
        "return ix.load(self.buffer(field), [*batch, at])",
        'stored = emit("memref.load", self.buffer(field), *ix.values([*batch, at]))\n'
        '        return emit("arith.index_cast", stored, to=ir.IndexType.get()) '
        "if field.width else stored",
        NARROW_COORDINATES,
        imports=(STORED,),
    ),
    "one slot for all buffer sizes": Bug(
        TO_LLVM,
        "return [SpecifierArray.BUFFER_SIZES, number]",
        "return [SpecifierArray.BUFFER_SIZES, 0]",
        SPECIFIER / "csr_fields.mlir",
    ),
    "buffer sizes that start at one": Bug(
        TO_LLVM,
        "constant(integer(64), 0)",
        "constant(integer(64), 1)",
        NEW_SPECIFIER,
        "result",
    ),
    "a dropped store": Bug(
        "loom-widen-bools",
        "    if _widened(op.operands[1].type) is None:\n        return None\n",
        "    return ERASE\n",
        COPY_FLAG,
        "undefined behaviour",
    ),
    "accumulators that are left out": Bug(
        "loom-interleave",
        "combiners.combine(combiner, partials)",
        "partials[0]",
        ROOT / "examples/spmv.mlir",
        "result",
    ),
    "a tile that is not stepped over": Bug(
        "loom-vectorize",
        "done = ix.add(done, takes)",
        "pass",
        ROOT / "examples/spmm_into.mlir",
        "lost write",
    ),
}


def planted(bug, directory):
    """A copy of the pass under another name, with the bug in it."""
    original = registered_passes()[bug.pass_name]
    chain = [original.__module__, *(f"passloom_plugin.{name}" for name in bug.imports)]
    copies = {name: f"planted_{next(COPIES)}" for name in chain}
    for name, copy in copies.items():
        text = inspect.getsource(importlib.import_module(name))
        if name == chain[-1]:
            assert text.count(bug.right) == 1, "the pass has changed: plant the bug anew"
            text = text.replace(bug.right, bug.wrong)
        text = re.sub(
            r"(?<=from )\S+(?= import)", lambda found: copies.get(found[0], found[0]), text
        )
        (directory / f"{copy}.py").write_text(
            text.replace(f'name="{bug.pass_name}"', f'name="{copy}"')
        )
    importlib.invalidate_caches()
    return getattr(importlib.import_module(copies[chain[0]]), original.__name__)()


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_the_bug_is_caught(checker, bug, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_passes", dict(registered_passes()))
    buggy, sound = planted(bug, tmp_path), registered_passes()[bug.pass_name]()
    is_scheduling = ".schedule." in type(sound).__module__
    passes = Lower().members() if is_scheduling else [sound]
    assert checker.check(bug.program, passes).kind is Kind.SAME
    verdict = checker.check(bug.program, [buggy if each == sound else each for each in passes])
    assert (verdict.kind, verdict.cause) == (Kind.DIFFERENT, bug.cause), str(verdict)
    assert verdict.guilty_pass == buggy.name
