"""The prover proves right rewrites, and never a wrong one."""

import pytest

from passloom.check import Kind
from support.rewrites import Rewrite

BUFFER = "%m: memref<?xT>, %x: T, %y: T"
TWO_BUFFERS = "%m: memref<2xT>, %n: memref<2xT>"
EACH = "%n = memref.dim %m, %c0 : memref<?xT>; scf.for %i = %c0 to %n step %c1 {"
LOAD, STORE = "%v = memref.load %m[%i] : memref<?xT>", "memref.store %w, %m[%i] : memref<?xT>"
REASSOC, CONTRACT = "fastmath<reassoc>", "fastmath<contract>"
SUM = """%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x) -> T {
    w = addi s, y; scf.yield %w : T }"""


def branch(condition, then, otherwise):
    return f"{condition}; %r = scf.if %c -> T {{; {then} : T; }} else {{; {otherwise} : T; }}"


RIGHT = {
    "shift": Rewrite("i32", "r = muli x, 8", "r = shli x, 3"),
    "distribute": Rewrite(
        "i64", "a = addi y, z; r = muli x, a", "a = muli x, y; b = muli x, z; r = addi a, b"
    ),
    "signed division": Rewrite(
        "i32", "r = divsi x, 8", "a = shrsi x, 31; b = shrui a, 29; c = addi x, b; r = shrsi c, 3"
    ),
    "remainder": Rewrite("index", "r = remui x, 16", "r = andi x, 15"),
    "drop nsw": Rewrite("i32", "r = addi x, y overflow<nsw>", "r = addi x, y"),
    "use nsw": Rewrite("i32", "a = addi x, 1 overflow<nsw>; r = maxsi a, x", "r = addi x, 1"),
    "use a division": Rewrite("i16", "r = divui x, x", "1"),
    "unused poison": Rewrite("i32", "x", "a = shli x, y; x"),
    "poison not selected": Rewrite(
        "i32",
        "c = cmpi ult, y, 32; a = andi y, 31; b = shli x, a; r = select c, b, 0",
        "c = cmpi ult, y, 32; b = shli x, y; r = select c, b, 0",
    ),
    "guarded division": Rewrite(
        "i8",
        branch("c = cmpi eq, y, 0", "scf.yield %x", "q = divui x, y; scf.yield %q"),
        "d = maxui y, 1; r = divui x, d",
    ),
    "odd width": Rewrite("i5", "a = xori x, -1; r = addi a, 1", "r = subi 0, x"),
    "minus zero": Rewrite("f32", "r = addf x, -0.0", "x"),
    "zero with nsz": Rewrite("f32", "r = addf x, 0.0 fastmath<nsz>", "x"),
    "difference with promises": Rewrite("f32", "r = subf x, x fastmath<nnan,ninf>", "0.0"),
    "double": Rewrite("f64", "r = mulf x, 2.0", "r = addf x, x"),
    "halve": Rewrite("f32", "r = divf x, 2.0", "r = mulf x, 0.5"),
    "bf16": Rewrite("bf16", "r = mulf x, 2.0", "r = addf x, x"),
    "negate by bits": Rewrite(
        "f32",
        "r = negf x",
        """b = bitcast x : T to i32; %top = arith.constant 0x80000000 : i32
        c = xori b, %top : i32; r = bitcast c : i32 to T""",
    ),
    "break a tie": Rewrite(
        "f32", "r = maxnumf x, y fastmath<nnan>", "c = cmpf ogt, x, y; r = select c, x, y"
    ),
    "unknown function": Rewrite(
        "f64", "a = math.exp x; b = math.exp x; r = addf a, b", "a = math.exp x; r = addf a, a"
    ),
    "regroup": Rewrite(
        "f64",
        f"a = addf x, y {REASSOC}; r = addf a, z {REASSOC}",
        f"a = addf y, z {REASSOC}; r = addf x, a {REASSOC}",
    ),
    "fuse": Rewrite(
        "f32", f"a = mulf x, y {CONTRACT}; r = addf a, z {CONTRACT}", "r = math.fma x, y, z"
    ),
    "reciprocal": Rewrite("f32", "r = divf x, y fastmath<arcp>", "a = divf 1.0, y; r = mulf x, a"),
    "vectors": Rewrite(
        "vector<8xi16>",
        "c = cmpi slt, x, y; r = select c, x, y : vector<8xi1>, T",
        "r = minsi x, y",
    ),
    "a load before a store": Rewrite(
        "i32",
        """%r = memref.load %m[%c1] : memref<2xT>; memref.store %r, %n[%c0] : memref<2xT>
        %b = memref.load %m[%c1] : memref<2xT>; b""",
        "%r = memref.load %m[%c1] : memref<2xT>; memref.store %r, %n[%c0] : memref<2xT>",
        TWO_BUFFERS,
    ),
    "a loop's count": Rewrite(
        "index", SUM, "k = maxsi n, 0; a = muli k, y; r = addi x, a", "%n: T, %x: T, %y: T"
    ),
    "a branch in a loop": Rewrite(
        "i32",
        f"{EACH}; {LOAD}; c = cmpi slt, v, x; scf.if %c {{; w = addi x, 0; {STORE}; }}; }}",
        f"{EACH}; {LOAD}; w = maxsi v, x; {STORE}; }}",
        BUFFER,
        "",
    ),
    "print": Rewrite(
        "i32",
        "a = subi x, x; vector.print %a : T; vector.print %y : T; x",
        "a = addi 0, 0; vector.print %a : T; vector.print %y : T; x",
    ),
}

WRONG = {
    "one in 2^64": Rewrite("i64", "c = cmpi eq, x, 81985529216486895; r = select c, y, z", "z"),
    "rounds down": Rewrite("i32", "r = divsi x, 2", "r = shrsi x, 1"),
    "average": Rewrite(
        "i32",
        "a = addi x, y; r = shrui a, 1",
        "a = andi x, y; b = xori x, y; c = shrui b, 1; r = addi a, c",
    ),
    "adds nsw": Rewrite("i32", "r = addi x, y", "r = addi x, y overflow<nsw>"),
    "keeps nsw": Rewrite(
        "i32", "r = muli x, -2147483648 overflow<nsw>", "r = shli x, 31 overflow<nsw>"
    ),
    "adds exact": Rewrite("i32", "r = shrui x, 2", "r = shrui x, 2 exact"),
    "select to or": Rewrite(
        "i32",
        "c = cmpi ult, y, 32; b = shli x, y; r = select c, b, -1",
        "c = cmpi uge, y, 32; b = shli x, y; m = extsi c : i1 to T; r = ori b, m",
    ),
    "unused division": Rewrite("i32", "x", "a = divui x, y; x"),
    "overflowing division": Rewrite("i64", "r = subi 0, x", "r = divsi x, -1"),
    "speculated division": Rewrite(
        "i32",
        branch("c = cmpi eq, y, 0", "scf.yield %x", "q = divui x, y; scf.yield %q"),
        "c = cmpi eq, y, 0; q = divui x, y; r = select c, x, q",
    ),
    "branch on poison": Rewrite(
        "i32", "x", branch("a = shli x, y; c = cmpi eq, a, 7", "scf.yield %x", "scf.yield %x")
    ),
    "uninitialised": Rewrite(
        "i32",
        "x",
        """%m = memref.alloca() : memref<T>; %v = memref.load %m[] : memref<T>
        c = cmpi eq, y, 99991; r = select c, v, x""",
    ),
    "lost assertion": Rewrite("i32", 'c = cmpi ne, x, 123457; cf.assert %c, "no"; x', "x"),
    "new assertion": Rewrite("i32", "x", 'a = muli x, 7; c = cmpi ne, a, 1; cf.assert %c, "no"; x'),
    "switch": Rewrite(
        "index",
        """%r = scf.index_switch %x -> T case 5000000000 { scf.yield %y : T }
        default { scf.yield %z : T }""",
        "z",
    ),
    "plus zero": Rewrite("f32", "r = addf x, 0.0", "x"),
    "zero minus": Rewrite("f64", "r = subf 0.0, x", "r = negf x"),
    "times zero": Rewrite("f32", "r = mulf x, 0.0 fastmath<nsz>", "0.0"),
    "infinite difference": Rewrite("f32", "r = subf x, x", "0.0"),
    "adds nnan": Rewrite("f32", "r = addf x, y", "r = addf x, y fastmath<nnan>"),
    "unordered": Rewrite(
        "f32", "c = cmpf olt, x, y; r = select c, x, z", "c = cmpf oge, x, y; r = select c, z, x"
    ),
    "maximum": Rewrite("f32", "r = maximumf x, y", "r = maxnumf x, y"),
    "makes a tie": Rewrite("f32", "r = maximumf x, y fastmath<nnan>", "r = maxnumf x, y"),
    "absolute": Rewrite(
        "f16", "r = math.absf x", "c = cmpf olt, x, 0.0; n = negf x; r = select c, n, x"
    ),
    "sign of a NaN": Rewrite(
        "f32",
        "r = math.copysign 1.0, x",
        "c = cmpf uno, x, x; a = math.copysign 1.0, x; r = select c, 1.0, a",
    ),
    "third": Rewrite("f32", "r = divf x, 3.0", "r = mulf x, 0.333333333"),
    "regroups": Rewrite("f32", "a = addf x, y; r = addf a, z", "a = addf y, z; r = addf x, a"),
    "fuses": Rewrite("f16", "a = mulf x, y; r = addf a, z", "r = math.fma x, y, z"),
    "round": Rewrite(
        "f32", "r = math.round x", "a = math.copysign 0.5, x; b = addf x, a; r = math.trunc b"
    ),
    "through a float": Rewrite("i32", "x", "a = sitofp x : T to f32; r = fptosi a : f32 to T"),
    "rounds twice": Rewrite(
        "f64",
        "r = truncf x : T to f16",
        "a = truncf x : T to f32; r = truncf a : f32 to f16",
        result="f16",
    ),
    "drops a term": Rewrite(
        "f64", f"a = addf x, y {REASSOC}; r = addf a, z {REASSOC}", "r = addf x, y"
    ),
    "adds a product with zero": Rewrite(
        "f64",
        f"a = addf x, y {REASSOC}; r = addf a, x {REASSOC}",
        "a = mulf z, 0.0; b = addf x, y; c = addf a, x; r = addf b, c",
    ),
    "hoists from an empty loop": Rewrite(
        "i32",
        f"{EACH}; w = divsi x, y; {STORE}; }}",
        f"w = divsi x, y; {EACH}; {STORE}; }}",
        BUFFER,
        "",
    ),
    "a branch in a loop": Rewrite(
        "i32",
        f"{EACH}; {LOAD}; c = cmpi eq, v, 424243; scf.if %c {{; w = addi x, 0; {STORE}; }}; }}",
        "return",
        BUFFER,
        "",
    ),
    "a negative count": Rewrite(
        "index", SUM, "a = muli n, y; r = addi x, a", "%n: T, %x: T, %y: T"
    ),
    "an index from data": Rewrite(
        "i32",
        "%r = memref.load %m[%i] : memref<4xT>",
        "%j = arith.minui %i, %c2 : index; %r = memref.load %m[%j] : memref<4xT>",
        "%m: memref<4xT>, %i: index",
    ),
    "print": Rewrite(
        "i32",
        "vector.print %x : T; x",
        "c = cmpi eq, x, 987654; a = select c, y, x; vector.print %a : T; x",
    ),
    "overlap": Rewrite(
        "i32",
        """%a = memref.load %m[%c1] : memref<2xT>; b = addi a, 1
        memref.store %b, %n[%c0] : memref<2xT>; %r = memref.load %m[%c1] : memref<2xT>""",
        """%r = memref.load %m[%c1] : memref<2xT>; b = addi r, 1
        memref.store %b, %n[%c0] : memref<2xT>""",
        TWO_BUFFERS,
    ),
    "race": Rewrite(
        "i32",
        f"{EACH}; %v = memref.load %m[%c0] : memref<?xT>; w = addi v, x; {STORE}; }}",
        f"""{EACH}; %v = memref.load %m[%c0] : memref<?xT>; w = addi v, x; {STORE}
        }} {{loom.parallel}}""",
        BUFFER,
        "",
    ),
}

# A run need not show these, as the interpreter ignores the flags, or allows for rounding.
UNLICENSED = {
    "adds reassoc": Rewrite(
        "f32", "a = addf x, y; r = addf a, z", f"a = addf x, y {REASSOC}; r = addf a, z {REASSOC}"
    ),
    "adds nsz": Rewrite("f32", "r = mulf x, y", "r = mulf x, y fastmath<nsz>"),
    "merges flags": Rewrite(
        "f32",
        f"a = addf x, y {REASSOC}; r = mulf a, z",
        f"a = addf x, y {REASSOC}; r = mulf a, z {REASSOC}",
    ),
    "regroups a strict sum": Rewrite(
        "f32", f"a = addf x, y; r = addf a, z {REASSOC}", "a = addf y, z; r = addf x, a"
    ),
    "fuses a strict product": Rewrite(
        "f16", f"a = mulf x, y; r = addf a, z {CONTRACT}", "r = math.fma x, y, z"
    ),
    "regroups with contract": Rewrite(
        "f32", f"a = addf x, y {CONTRACT}; r = addf a, z {CONTRACT}", "a = addf y, z; r = addf x, a"
    ),
    "narrows a sum": Rewrite(
        "f64",
        f"r = addf x, y {REASSOC}",
        "a = addf x, y; b = truncf a : T to f32; r = extf b : f32 to T",
    ),
    "another function": Rewrite("f32", "a = math.sin x; r = negf a", "a = negf x; r = math.tan a"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_rewrite_is_proved(checker, name):
    verdict = RIGHT[name].check(checker)
    assert verdict.kind is Kind.PROVED and verdict.changed, str(verdict)


@pytest.mark.parametrize("name", WRONG)
def test_the_solver_refutes_a_wrong_rewrite(checker, name):
    verdict = WRONG[name].check(checker)
    assert verdict.kind is Kind.DIFFERENT and "found by the solver" in str(verdict), str(verdict)


@pytest.mark.parametrize("name", UNLICENSED)
def test_a_change_without_leave_is_not_proved(checker, name):
    verdict = UNLICENSED[name].check(checker)
    assert verdict.kind in (Kind.DIFFERENT, Kind.UNKNOWN), str(verdict)
    assert verdict.changed
