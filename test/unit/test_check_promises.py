"""Changes that leave each value of a plain run as it was: new promises, sharing and order."""

import pytest

from passloom.check import Kind
from support.rewrites import Become, Rewrite

CELL, PAIR = "memref<T>", "memref<2xT>"
CELLS = f"%a: {CELL}, %b: {CELL}, %x: T"
STORE, LOAD = f"memref.store %x, %a[] : {CELL}", f"%r = memref.load %b[] : {CELL}"
COPY = f"%r = memref.alloc() : {PAIR}; memref.copy %a, %r : {PAIR} to {PAIR}"
PART = "memref<1xT, strided<[1], offset: ?>>"
PRINTS = "{; vector.print %i : index; }; return"
SUM = """%n = memref.dim %m, %c0 : memref<?xT>
    %r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x) -> T {
    %v = memref.load %m[%i] : memref<?xT>; t = addf s, v; scf.yield %t : T }"""
FAR = """%n = memref.dim %m, %c0 : memref<?xT>; scf.for %i = %c128 to %n step %c1 {
    %j = arith.subi %i, %c128 : index; %v = memref.load %m[%j] : memref<?xT>
    memref.store %v, %m[%i] : memref<?xT> }"""
STORES = "memref.store %x, %a[%c13] : memref<32xT>; memref.store %y, %b[%c2] : memref<32xT>"
EXP = f"e = math.exp y; memref.store %e, %m[] : {CELL}"
SHARED = """
gpu.module @device {
  gpu.func @first(%a: memref<2xi32>) workgroup(%s: memref<2xi32, 3>) kernel
      attributes {known_block_size = array<i32: 2, 1, 1>} {
    %c0 = arith.constant 0 : index
    %t = gpu.thread_id x
    %v = memref.load %a[%t] : memref<2xi32>
    memref.store %v, %s[%t] : memref<2xi32, 3>
    gpu.barrier
    %w = memref.load %s[%c0] : memref<2xi32, 3>
    memref.store %w, %a[%t] : memref<2xi32>
    gpu.return
  }
}"""


def texts(*fields, **options):
    rewrite = Rewrite(*fields, **options)
    return rewrite.function(rewrite.before), rewrite.function(rewrite.after)


def with_attribute(attribute, body):
    text, _ = texts("i32", body, body, CELLS)
    return text, text.replace(", %b:", f" {{{attribute}}}, %b:")


def part(at):
    return f"%r = memref.subview %a[%c{at}][1][1] : {PAIR} to {PART}"


WRONG = {
    "a sum in any order": (
        *texts("f32", SUM, SUM + ' {loom.reduce = "arith.addf"}', "%m: memref<?xT>, %x: T"),
        "changes the result",
    ),
    "a race on workgroup memory": (SHARED, SHARED.replace("gpu.barrier", ""), "a race"),
    "noalias": (*with_attribute("llvm.noalias", f"{STORE}; {LOAD}"), "'llvm.noalias' does not"),
    "distinct objects": (
        *texts("i32", LOAD, f"%p:2 = memref.distinct_objects %a, %b : {CELL}, {CELL}; {LOAD}",
               CELLS),
        "operands 0 and 1 overlap",
    ),
    "an argument for its copy": (
        *texts("i32", COPY, "a", f"%a: {PAIR}", PAIR), "now lies in argument 0"
    ),
    "one buffer for two": (
        *texts("i32", f"{COPY}; %s = bufferization.clone %r : {PAIR} to {PAIR}\n"
               f"return %r, %s : {PAIR}, {PAIR}", f"{COPY}; return %r, %r : {PAIR}, {PAIR}",
               f"%a: {PAIR}", f"{PAIR}, {PAIR}"),
        "now lies in result 0",
    ),
    "another part with the same values": (
        *texts("i32", *(f"linalg.fill ins(%x : T) outs(%a : {PAIR}); {part(n)}" for n in (0, 1)),
               f"%a: {PAIR}, %x: T", PART),
        "another part of argument 0",
    ),
    "prints in parallel": (
        *texts("i32", f"scf.for %i = %c0 to %c3 step %c1 {PRINTS}",
               f"scf.parallel (%i) = (%c0) to (%c3) step (%c1) {PRINTS}", "", ""),
        "print in any order",
    ),
    "nsz": (*texts("f32", "r = addf x, y", "r = addf x, y fastmath<nsz>"), "0.0"),
    "x + 0 is x, beside a stored exp": (
        *texts("f32", f"{EXP}; r = addf x, 0.0", f"{EXP}; x", f"%x: T, %y: T, %m: {CELL}"),
        "%x = -0.0",
    ),
    "a far dependence": (
        *texts("i32", FAR, FAR + " {loom.parallel}", "%m: memref<?xT>", ""), "in iteration 128"
    ),
    "a far overlap": (
        *texts("i32", f"{STORES}; %r = memref.load %a[%c13] : memref<32xT>", f"{STORES}; x",
               "%a: memref<32xT>, %b: memref<32xT>, %x: T, %y: T"),
        "at(11, ",
    ),
    "one rounding for two": (
        *texts("f64", "a = truncf x : T to f32; r = truncf a : f32 to f16",
               "r = truncf x : T to f16", "%x: T", "f16"),
        "changes the result",
    ),
    "one conversion for two": (
        *texts("i64", "a = sitofp x : T to f64; r = truncf a : f64 to f32",
               "r = sitofp x : T to f32", "%x: T", "f32"),
        "changes the result",
    ),
    "regroups with contract": (
        *texts("f32", "a = addf x, y fastmath<contract>; r = addf a, z fastmath<contract>",
               "a = addf y, z; r = addf x, a"),
        "changes the result",
    ),
}  # fmt: skip
UNTESTABLE = {
    "alignment": (
        *texts("i32", LOAD, f"%p = memref.assume_alignment %b, 4096 : {CELL}; {LOAD}", CELLS),
        "argument 1 is aligned to 4096 bytes",
    ),
    "read-only": (*with_attribute("llvm.readonly", f"{STORE}; x"), "'llvm.readonly' of argument 0"),
    "a copy for an argument": (*texts("i32", "a", COPY, f"%a: {PAIR}", PAIR), "returns a copy"),
    "reassoc": (*texts("f32", "r = addf x, y", "r = addf x, y fastmath<reassoc>"), "regroup sums"),
}
HARMLESS = {
    "noalias on what is only read": with_attribute("llvm.noalias", LOAD),
    "the other zero as a divisor": texts(
        "f32", "a = addf x, 0.0 fastmath<nsz>; r = divf y, a", "r = divf y, x"
    ),
    "an exp that is stored and loaded": texts(
        "f32",
        f"{EXP}; %r = memref.load %m[] : {CELL}",
        f"{EXP}; r = mulf e, 1.000001",
        f"%y: T, %m: {CELL}",
    ),
    "prints in order": WRONG["prints in parallel"][1::-1],
}


@pytest.mark.parametrize("prove", [False, True])
@pytest.mark.parametrize(("before", "after", "words"), WRONG.values(), ids=WRONG)
def test_it_is_different(checker, before, after, words, prove):
    verdict = checker.check(before, Become(text=after), prove=prove)
    assert verdict.kind is Kind.DIFFERENT and words in str(verdict), str(verdict)


@pytest.mark.parametrize(("prove", "kind"), [(False, Kind.SAME), (True, Kind.UNKNOWN)])
@pytest.mark.parametrize(("before", "after", "words"), UNTESTABLE.values(), ids=UNTESTABLE)
def test_it_is_named_and_not_proved(checker, before, after, words, prove, kind):
    verdict = checker.check(before, Become(text=after), prove=prove)
    assert verdict.kind is kind and words in str(verdict), str(verdict)


@pytest.mark.parametrize(("before", "after"), HARMLESS.values(), ids=HARMLESS)
def test_it_raises_no_alarm(checker, before, after):
    verdict = checker.check(before, Become(text=after))
    assert verdict and verdict.changed and "promise" not in str(verdict), str(verdict)


@pytest.mark.parametrize("passes", ["buffer-deallocation-pipeline", "loom-lower{until=loops}"])
def test_deallocation_may_copy_a_returned_argument(checker, passes):
    verdict = checker.check(UNTESTABLE["a copy for an argument"][0], passes)
    assert verdict, str(verdict)


def test_a_proof_says_that_arguments_and_globals_lie_apart(checker):
    before, after = texts("i32", f"k = addi x, x; {LOAD}", LOAD, CELLS)
    declared = "memref.global @g : memref<i32> = dense<0>\n"
    verdict = checker.check(declared + before, Become(text=declared + after), prove=True)
    assert verdict and "no memref argument overlaps a global" in str(verdict), str(verdict)


def test_a_proof_says_that_other_entries_are_stored(checker):
    sparse = "tensor<2xT, #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>"
    there = f"%d = sparse_tensor.convert %a : {sparse} to tensor<2xT>"
    back = f"%r = sparse_tensor.convert %d : tensor<2xT> to {sparse}"
    before, after = texts("i8", "a", f"{there}; {back}", f"%a: {sparse}", sparse)
    verdict = checker.check(before, Become(text=after), prove=True)
    assert verdict.kind is Kind.PROVED and "stores other entries" in str(verdict), str(verdict)


def test_a_counterexample_with_no_function_in_it_blames_none(checker):
    inner = Rewrite("f16", "a = addf x, 0.0 fastmath<nsz>; r = mulf a, y", "r = mulf x, y")
    verdict = inner.check(checker, quick=True)
    assert "give the other zero" in str(verdict) and "math.exp" not in str(verdict), str(verdict)
