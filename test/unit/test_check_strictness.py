"""Subtle wrong rewrites that the checker must find on any seed, and their harmless twins."""

import re
from pathlib import Path

import pytest
from mlir import ir

from passloom import Pipeline
from passloom.check import Checker, Kind, probing
from passloom.check.native.memory import FILLS, fill_new_memory
from passloom.pipeline.source import Source
from passloom_plugin.core import indices as ix
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.lowering.lower import Lower
from support.formats import tensor_type
from support.rewriting import Rewrite, python_pass

EXAMPLES = Path(__file__).parents[2] / "examples"


def function(signature, *lines):
    """`%cN` is an index."""
    text = "\n".join(lines)
    numbers = sorted(set(re.findall(r"%c(\d+)", text)))
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in numbers)
    return f"func.func @f{signature} {{\n{constants}{text}\n}}"


def compare(checker, before, after, *more, **options):
    """Checks a pass that turns the one program into the other."""
    return checker.check(before, [Rewrite(old="", new=after), *more], **options)


def changed(text, old, new):
    assert old in text
    return text, text.replace(old, new)


def calculation(of, result, *lines):
    """The last line defines the result. It may read %x, %y and %z."""
    body = "\n".join(line if ":" in line else f"{line} : {of}" for line in lines)
    parameters = ", ".join(f"{name}: {of}" for name in ("%x", "%y", "%z") if name in body)
    return function(f"({parameters}) -> {result}", body, f"return %r : {result}")


def plus_zero(flags=""):
    zero = "%k = arith.constant 0.0"
    return changed(
        calculation("f32", "f32", zero, f"%r = arith.addf %x, %k {flags}"), "n %r", "n %x"
    )


def regrouped(flags=""):
    def sums(first, second):
        lines = f"%s = arith.addf {first} {flags}", f"%r = arith.addf {second} {flags}"
        return calculation("f64", "f64", *lines)

    return sums("%x, %y", "%s, %z"), sums("%y, %z", "%x, %s")


def never(of, *lines):
    """A comparison that is taken for false."""
    text = calculation(of, "i1", "%no = arith.constant 0 : i1", *lines)
    return changed(text, "return %r", "return %no")


def hoisted(signature, invariant, *rest, stop="%n = memref.dim %m, %c0 : memref<?xi32>"):
    loop, end = "scf.for %i = %c0 to %n step %c1 {", [*rest, "}", "return"]
    return function(signature, stop, loop, invariant, *end), function(
        signature, stop, invariant, loop, *end
    )


STORE = "memref.store %q, %m[%i] : memref<?xi32>"


def hoisted_load(attributes=""):
    signature = f"(%p: memref<1xi32> {attributes}, %m: memref<?xi32>)"
    twice = "%q = arith.addi %v, %v : i32"
    return hoisted(signature, "%v = memref.load %p[%c0] : memref<1xi32>", twice, STORE)


def with_fact(fact, *body, carries=False):
    state = "iter_args(%t = %a) -> i32" * carries
    text = function(
        f"(%m: memref<?xi32>, %a: i32) {'-> i32' * carries}",
        "%n = memref.dim %m, %c0 : memref<?xi32>",
        f"{'%r =' * carries} scf.for %i = %c0 to %n step %c1 {state} {{",
        "%v = memref.load %m[%i] : memref<?xi32>",
        *body,
        "} {}",
        "return %r : i32" if carries else "return",
    )
    return changed(text, "} {}", f"}} {{{fact}}}")


def reduction(*body):
    return with_fact('loom.reduce = "arith.addi"', *body, "scf.yield %u : i32", carries=True)


def scatter(combiner):
    return with_fact(
        'loom.scatter = "arith.addi"',
        "%v0 = memref.load %m[%c0] : memref<?xi32>",
        f"%q = {combiner} %v0, %a : i32",
        "memref.store %q, %m[%c0] : memref<?xi32>",
    )


def without_own_element(pair):
    return [text.replace("%v = memref.load %m[%i] : memref<?xi32>", "") for text in pair]


EXCHANGE = """
gpu.module @device {
  gpu.func @reverse(%m: memref<32xi32>) kernel {
    %last = arith.constant 31 : index
    %i = gpu.thread_id x
    %j = arith.subi %last, %i : index
    %v = memref.load %m[%j] : memref<32xi32>
    gpu.barrier
    memref.store %v, %m[%i] : memref<32xi32>
    gpu.return
  }
}"""
TWO_RESULTS = function(
    "(%x: f32) -> (f32, f32)",
    "%k = arith.constant 0.0 : f32",
    "%e = math.exp %x : f32",
    "%s = arith.addf %x, %k : f32",
    "return %e, %s : f32, f32",
)

WRONG = {
    "x + 0 is x": (*plus_zero(), "%x = -0.0"),
    "x + 0 is x, with no NaN": (*plus_zero("fastmath<nnan>"), "%x = -0.0"),
    "x + 0 is x, beside an exp": (*changed(TWO_RESULTS, "%e, %s", "%e, %x"), "result 1"),
    "a regrouped sum": (*regrouped(), "bit for bit"),
    "a regrouped sum, with nsz": (*regrouped("fastmath<nsz>"), "but for the sign of zero"),
    "one input of 256": (
        *never("i8", "%k = arith.constant 51", "%s = arith.muli %x, %x", "%t = arith.addi %s, %x",
               "%u = arith.muli %t, %x", "%v = arith.xori %u, %x", "%r = arith.cmpi eq, %v, %k"),
        "every input",
    ),
    "a constant behind a product and a sum": (
        *never("i32", "%j = arith.constant 12345", "%k = arith.constant 77777",
               "%s = arith.muli %x, %j", "%t = arith.addi %s, %j", "%r = arith.cmpi eq, %t, %k"),
        "was true",
    ),
    "a sum of two arguments": (
        *never("i64", "%k = arith.constant 987654321", "%s = arith.addi %x, %y",
               "%r = arith.cmpi eq, %s, %k"),
        "was true",
    ),
    "a float behind a sum": (
        *never("f64", "%j = arith.constant 100.0", "%k = arith.constant 1234.5",
               "%s = arith.addf %x, %j", "%r = arith.cmpf oeq, %s, %k"),
        "1134.5",
    ),
    "a division out of a loop over nothing": (
        *hoisted("(%m: memref<?xi32>, %a: i32, %b: i32)", "%q = arith.divsi %a, %b : i32", STORE),
        "division by zero",
    ),
    "a division out of a loop of no turns": (
        *hoisted("(%n: index, %a: i32, %b: i32)", "%q = arith.remui %a, %b : i32", stop=""),
        "%n = 0",
    ),
    "a load past a store": (*hoisted_load(), "%p = at"),
    "a parallel loop": (
        *with_fact("loom.parallel", "memref.store %v, %m[%c0] : memref<?xi32>"),
        r"'memref.store': a race: in iteration 1 it writes the element \[0\], which 'memref.store'",
    ),
    "a reduction by another op": (*reduction("%u = arith.muli %t, %v : i32"), "'arith.muli' at"),
    "a reduction that doubles": (*reduction("%u = arith.addi %t, %t : i32"), "only reduces"),
    "a reduction that keeps the last": (*reduction("%u = arith.addi %v, %a : i32"), "drops a"),
    "a running sum": (
        *reduction("%u = arith.addi %t, %v : i32", "memref.store %u, %m[%i] : memref<?xi32>"),
        "'memref.store' at",
    ),
    "a scatter by another op": (*without_own_element(scatter("arith.muli")), "a race"),
    "a lost barrier": (*changed(EXCHANGE, "gpu.barrier", ""), "in thread .* writes in thread"),
}  # fmt: skip
HARMLESS = {
    "x + 0 is x, with nsz": plus_zero("fastmath<nsz>"),
    "a regrouped sum, with leave": regrouped("fastmath<reassoc>"),
    "a load past a store to another buffer": hoisted_load("{llvm.noalias}"),
    "a parallel loop": with_fact("loom.parallel", "memref.store %a, %m[%i] : memref<?xi32>"),
    "a reduction": reduction("%u = arith.subi %t, %v : i32"),
    "a scatter": without_own_element(scatter("arith.addi")),
    "a read in a race, which nothing uses": changed(
        EXCHANGE, "gpu.return", "%w = memref.load %m[%j] : memref<32xi32>\ngpu.return"
    ),
    "a second barrier": changed(EXCHANGE, "gpu.barrier", "gpu.barrier\ngpu.barrier"),
}


@pytest.mark.parametrize(("before", "after", "words"), WRONG.values(), ids=WRONG)
def test_it_is_found_on_every_seed(checker, before, after, words):
    for seed in range(4):
        verdict = compare(checker, before, after, seed=seed)
        assert verdict.kind is Kind.DIFFERENT, str(verdict)
    assert re.search(words, str(verdict)), str(verdict)


@pytest.mark.parametrize(("before", "after"), HARMLESS.values(), ids=HARMLESS)
def test_it_raises_no_alarm(checker, before, after):
    verdict = compare(checker, before, after)
    assert verdict and verdict.changed, str(verdict)


def test_a_conversion_leaves_the_order_of_an_unordered_level_open(checker):
    given, made = (
        "tensor<2x30xf64, #sparse_tensor.encoding<"
        f"{{map = (i, j) -> (i : {rows}, j : compressed(nonordered))}}>>"
        for rows in ("dense", "compressed")
    )
    program = function(
        f"(%x: {given}, %start: f64) -> f64",
        f"%y = sparse_tensor.convert %x : {given} to {made}",
        f"%r = sparse_tensor.foreach in %y init(%start) : {made}, f64 -> f64 do {{",
        "^bb0(%i: index, %j: index, %term: f64, %total: f64):",
        "%sum = arith.addf %total, %term : f64",
        "sparse_tensor.yield %sum : f64 }",
        "return %r : f64",
    )
    assert compare(checker, *changed(program, made, made.replace("(nonordered)", "")))


def test_a_tolerance_loosens_the_bits():
    with Checker(rtol=1e-9) as checker:
        assert compare(checker, *plus_zero())


def test_a_small_space_is_tried_in_full(checker):
    text = calculation("i4", "i4", "%s = arith.addi %x, %y", "%r = arith.divui %s, %y")
    assert "all 240 inputs on which" in str(compare(checker, *changed(text, "%x, %y", "%y, %x")))


@pytest.mark.parametrize("name", ["a load past a store", "one input of 256"])
def test_native_code_gets_the_same_inputs(checker, name):
    verdict = compare(checker, *WRONG[name][:2], "convert-scf-to-cf", "convert-to-llvm")
    assert (verdict.kind, verdict.guilty_pass) == (Kind.DIFFERENT, "test-rewrite"), str(verdict)


def test_overlapping_arguments_can_be_given(checker):
    before, after = hoisted_load()
    assert compare(checker, before, after, arguments=["@f(at(2, [5]), at(0, [1, 2, 3]))"])
    verdict = compare(checker, before, after, arguments=["@f(at(1, [5]), at(0, [1, 2, 3]))"])
    assert "[2] was 8, and is now 4" in str(verdict)


def test_a_race_is_found_though_later_passes_drop_the_fact(checker):
    verdict = compare(checker, *WRONG["a parallel loop"][:2], "loom-lower")
    assert (verdict.cause, verdict.guilty_pass) == ("race or false fact", "test-rewrite")


def test_a_race_is_found_after_the_storage_is_lowered(checker):
    shared = Rewrite(
        old='{loom.consecutive, loom.reduce = "arith.addf"', new='{loom.reduce = "arith.mulf"'
    )
    passes = ["loom-lower{until=loops}", shared]
    verdict = checker.check(EXAMPLES / "spmv.mlir", passes, quick=True)
    assert (verdict.kind, verdict.guilty_pass) == (Kind.DIFFERENT, "test-rewrite"), str(verdict)


def test_a_stray_read_is_found_though_native_code_survives_it(checker):
    *stages, last = Lower().stages().values()
    load = "%far = arith.constant 99 : index\n%stray = memref.load %arg2[%far] : memref<?xf64>"
    stray = Rewrite(old="    return", new=f"{load}\nreturn")
    passes = [*(each for stage in stages for each in stage), stray, *last]
    verdict = checker.check(EXAMPLES / "spmv.mlir", passes, quick=True)
    assert (verdict.cause, verdict.guilty_pass) == ("undefined behaviour", "test-rewrite")


def stop_after_one_step(root):
    (pieces,) = (op for op in ops_in(root, "scf.for") if (ix.known(op.operands[2]) or 0) > 1000)
    with ir.InsertionPoint(pieces):
        pieces.operands[1] = ix.value(ix.minimum(pieces.operands[1], pieces.operands[2]))


def test_native_code_gets_thousands_of_entries(checker):
    coo = (EXAMPLES / "spmv.mlir").read_text()
    coo = coo.replace("i : dense, j : compressed", "i : compressed(nonunique), j : singleton(soa)")
    passes = ["loom-lower{until=loops}", python_pass(stop_after_one_step)]
    verdict = checker.check(coo, passes)
    assert "input (many entries)" in str(verdict), str(verdict)


@pytest.mark.parametrize(
    ("example", "passes", "threads"),
    [("spmv", "loom-sparsify", 3), ("spgemm", "loom-lower{threads=2 runtime}", 2)],
)
def test_native_code_runs_on_several_threads(checker, example, passes, threads):
    verdict = checker.check(EXAMPLES / f"{example}.mlir", passes, native=True)
    assert verdict and f"on up to {threads} threads" in str(verdict), str(verdict)


def test_native_code_has_the_guards_of_compile(checker):
    text = function(
        "(%m: memref<?xi32>, %x: i32) -> (i32, i32)",
        "%w = llvm.intr.bswap(%x) : (i32) -> i32",
        "%v = memref.load %m[%c0] : memref<?xi32>",
        "return %v, %w : i32, i32",
    )
    verdict = compare(checker, *changed(text, "constant 0", "constant 9"), arguments=[[[1, 2], 3]])
    assert "a guard failed" in str(verdict), str(verdict)


def test_the_report_says_that_other_entries_are_stored(checker):
    csr, dense = tensor_type([3, 3], "f64", "csr"), "tensor<3x3xf64>"
    before = function(f"(%A: {csr}) -> {csr}", f"return %A : {csr}")
    after = function(
        f"(%A: {csr}) -> {csr}",
        f"%D = sparse_tensor.convert %A : {csr} to {dense}",
        f"%B = sparse_tensor.convert %D : {dense} to {csr}",
        f"return %B : {csr}",
    )
    verdict = compare(checker, before, after)
    assert verdict and "on the input 'stored zeros', the result no longer stores" in str(verdict)


def test_every_stage_outlives_the_search_for_its_loops():
    """A freed module crashed that search, or let it find no loops, as the allocator pleased."""
    program = Source.of(Pipeline("loom-lower{until=scheduled}").run(EXAMPLES / "add.mlir")).content
    fill_new_memory(FILLS[0])  # This also overwrites what is freed.
    try:
        assert probing._has_structure(program)
    finally:
        fill_new_memory(0)
