"""Past a limit, passloom refuses: under a cap on memory and time, and in a process of its own."""

import gc
import weakref
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from mlir import ir

import passloom
from passloom.compiler import compiler
from passloom.pipeline.contexts import new_context
from passloom.pipeline.limits import MOST_NESTING
from passloom.pipeline.source import Source
from passloom.workers import Limits, Worker
from passloom_plugin.core import pattern_sets
from passloom_plugin.lowering.lower import Lower
from support.eager import compile_with
from support.formats import tensor_type
from support.memory import bytes_in_use

CAP = Limits(seconds=60, memory=1 << 30)


@pytest.fixture(scope="module")
def capped():
    with Worker() as worker:
        yield lambda *call: worker.call(*call, limits=CAP).value


def function(body, parameters="%x: i64"):
    return f"func.func @f({parameters}) {{\n{body}\nreturn }}"


def nested(depth):
    store = "memref.store %c, %m[] : memref<i1>"
    return function("scf.if %c {\n" * depth + store + "}" * depth, "%c: i1, %m: memref<i1>")


def doubling_calls(depth):
    callers = (
        f"func.func private @g{n + 1}() {{ {f'call @g{n}() : () -> () ' * 2} return }}"
        for n in range(depth)
    )
    last = function(f"call @g{depth}() : () -> ()")
    return "\n".join(["func.func private @g0() { return }", *callers, last])


def product_of(count):
    of = tensor_type([4], "f64", "vector")
    elements = ", ".join(f"%e{n}: f64" for n in range(count + 1))
    body = f"""%y = linalg.map ins({", ".join(["%x"] * count)} : {", ".join([of] * count)})
               outs(%x : {of}) ({elements}) {{ linalg.yield %e0 : f64 }}"""
    return function(body, f"%x: {of}")


PAST_A_LIMIT = {
    "nesting is deeper": nested(100_000),
    r"<string>:1:\d+: error: the nesting": "!t = " + "tuple<" * 100_000,
    "once inlined": doubling_calls(60),
    "module's count of ops": function('cf.assert %c, ""\n' * 100_000, "%c: i1"),
    "sparse inputs is 200": product_of(200),
    "rank is 65": function("", f"%x: tensor<{'?x' * 65}f32>"),
    "vector's count": function("%v = vector.broadcast %x : i64 to vector<1000x1000xi64>"),
    "width of an integer": function("%y = arith.extsi %x : i64 to i1000000"),
    "constant's count": function("%t = arith.constant dense<1> : tensor<4000000000xi64>"),
    "dense array's count": function(f"%t = tensor.splat %x : tensor<{2**61}xi64>"),
}


@pytest.mark.parametrize("complaint", PAST_A_LIMIT)
def test_compile_refuses(capped, complaint):
    with pytest.raises(passloom.CompileError, match=f"{complaint}.* limit of "):
        capped(passloom.compile, PAST_A_LIMIT[complaint])


def test_a_string_past_the_limit_is_not_even_split(monkeypatch):
    monkeypatch.setattr("passloom.pipeline.source.MOST_SOURCE_BYTES", 1 << 20)
    with pytest.raises(passloom.PassloomError, match="larger than the limit of 1 MiB"):
        Source.of(" " * (2 << 20))


def test_einsum_refuses_too_many_operands(capped):
    operands = [scipy.sparse.eye_array(3, format="csr")] * 1000
    with pytest.raises(passloom.PassloomError, match="1000 operands are past the limit of 32"):
        capped(passloom.einsum, ",".join(["ij"] * 1000), *operands)


def test_nesting_just_within_the_limit_compiles():
    flag = np.array(False)
    passloom.compile(nested(MOST_NESTING - 2))(True, flag)
    assert flag


def test_brackets_that_do_not_nest_are_not_counted():
    noise = f"""// {"(" * 1000}
        #s{{n}} = affine_set<(d) : (d <= 9, d >= 0)>
        #t{{n}} = "{"[" * 1000}\\"{"<" * 1000}"
        !f{{n}} = () -> ()\n"""
    source = "".join(noise.format(n=n) for n in range(2 * MOST_NESTING))
    assert "@f" in str(passloom.Pipeline().run(source + function("")))


def test_a_module_from_the_builders_has_the_same_limit():
    with new_context():
        module = ir.Module.parse(nested(MOST_NESTING + 1))
    with pytest.raises(passloom.CompileError, match="nesting is deeper"):
        passloom.compile(module)


def test_only_the_latest_kernels_are_kept_unless_the_caller_has_them():
    def compile_number(number):
        return passloom.compile(f"func.func @f() {{ return }} // {number}")

    held, dropped = compile_number(-1), weakref.ref(compile_number(-2))
    for number in range(compiler._MOST_KEPT):
        compile_number(number)
    gc.collect()
    assert dropped() is None
    assert compile_number(-1) is held


def test_a_compile_leaves_next_to_nothing_on_the_heap(monkeypatch):
    # Each op that other tests have matched would add 8 bytes.
    monkeypatch.setattr(pattern_sets, "_roots_so_far", set())

    def in_use_after(compiles):
        for _ in range(compiles):
            compile_with("func.func @f() { return }", Lower(runtime=True).members())
        gc.collect()
        return bytes_in_use()

    # Caches fill at first, and a table may double at any time. A leak shows in every round.
    in_use_after(30)
    assert np.median(np.diff([in_use_after(10) for _ in range(6)])) < 10 * 2500


@pytest.mark.parametrize(
    "work", [partial(passloom.compile, passes={"llvm": "cse"}), passloom.Pipeline("cse").run]
)
def test_contexts_in_old_cycles_do_not_pile_up(work):
    alive = weakref.WeakSet()
    for number in range(25):
        work(f"func.func @piling{number}() {{ return }}")
        cycle = [new_context()]
        cycle.append(cycle)
        alive.add(cycle[0])
        gc.collect(1)  # As in a long compile, after which only a full collection frees the cycle.
    assert len(alive) < 12
