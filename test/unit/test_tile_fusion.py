"""Ops on tiles reach every entry point, and fused chains compute what NumPy does."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mlir import ir
from mlir.dialects import arith, math
from mlir.passmanager import PassManager

import passloom
from passloom_plugin import Pass
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.loom import load_dialect
from passloom_plugin.tiles.fuse import FuseTileOps
from passloom_plugin.tiles.ops import LOAD, STORE

TYPES = {"!f": np.float32, "!h": np.float16}
X, Y = np.random.default_rng(0).integers(-8, 8, (2, 8, 8)).astype(np.float32) / 4


def kernel(body):
    """`body` makes the tile %r of the tiles %x and %y."""
    return f"""!f = !gpu.mma_matrix<8x8xf32, "COp">
    !h = !gpu.mma_matrix<8x8xf16, "COp">
    !m = memref<8x8xf32>
    gpu.module @m {{
      gpu.func @f(%X: !m, %Y: !m, %out: !m) kernel {{
        %c0 = arith.constant 0 : index
        %x = gpu.subgroup_mma_load_matrix %X[%c0, %c0] {{leadDimension = 8 : index}} : !m -> !f
        %y = gpu.subgroup_mma_load_matrix %Y[%c0, %c0] {{leadDimension = 8 : index}} : !m -> !f
        {body}
        gpu.subgroup_mma_store_matrix %r, %out[%c0, %c0] {{leadDimension = 8 : index}} : !f, !m
        gpu.return
      }}
    }}"""


def result_of(source):
    out = np.zeros_like(X)
    passloom.compile(source)(X, Y, out)
    return out


def built_module():
    """Stores `x < y ? |x| : y`, by ops that the verifier rejects."""
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(kernel("").replace("%r,", "%x,"))
        x, y, store = ops_in(module.operation, LOAD, STORE)
        with ir.InsertionPoint(store), ir.Location.file("built.py", 7, 1):
            less = arith.cmpf(arith.CmpFPredicate.OLT, x.result, y.result)
            store.operands[0] = arith.select(less, math.absf(x.result), y.result)
    return module


def test_compile_takes_a_built_module_and_leaves_it_alone():
    module = built_module()
    before = str(module)
    np.testing.assert_array_equal(result_of(module), np.where(X < Y, abs(X), Y))
    assert str(module) == before


@pytest.mark.parametrize("passes", ["", "cse", "loom-fuse-tile-ops"])
def test_a_pipeline_takes_a_built_module(passes):
    module = passloom.Pipeline(passes).run(built_module())
    assert module.operation.verify()
    np.testing.assert_array_equal(result_of(module), np.where(X < Y, abs(X), Y))


def test_a_plain_pass_manager_fuses_a_built_module():
    module = built_module()
    load_dialect(module.context)
    module.context.enable_multithreading(False)
    manager = PassManager(context=module.context)
    manager.add(FuseTileOps(), name="FuseTileOps")
    manager.run(module.operation)
    assert str(module).count("loom.tile_map") == 1


class NegateStoredTiles(Pass, name="negate-stored-tiles"):
    def run(self, root):
        for store in ops_in(root, STORE):
            with ir.InsertionPoint(store):
                store.operands[0] = arith.negf(store.operands[0])


def test_a_pass_may_build_ops_on_tiles():
    module = passloom.Pipeline(NegateStoredTiles()).run(kernel("%r = arith.mulf %x, %y : !f"))
    np.testing.assert_array_equal(result_of(module), -X * Y)


@pytest.mark.parametrize("entry", [passloom.compile, passloom.Pipeline().run])
def test_errors_keep_their_places(entry, tmp_path):
    text = kernel("%r = arith.addi %x, %y : !f")
    (path := tmp_path / 'a "kernel".mlir').write_text(text)
    module = built_module()
    (store,) = ops_in(module.operation, STORE)
    with ir.InsertionPoint(store), ir.Location.file("built.py", 9, 1, module.context):
        arith.addi(store.operands[0], store.operands[0])
    for source, place in (text, "<string>:9:14"), (path, f"{path}:9:14"), (module, "built.py:9:1"):
        with pytest.raises(passloom.PassloomError) as caught:
            entry(source)
        assert f"{place}: error: on the elements of these tiles" in str(caught.value)


def test_passloom_run_reads_standard_input():
    command = [Path(sys.executable).with_name("passloom-run"), "-", "ones", "ones", "zeros"]
    text = kernel("%r = arith.addf %x, %y : !f")
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    assert [float(word) for word in done.stdout.split()[-64:]] == [2] * 64


def test_valid_sources_start_no_process(monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    assert "@f" in str(passloom.Pipeline().run("func.func private @f()"))
    kind = kernel("%r = gpu.subgroup_mma_elementwise addf %x, %y : (!f, !f) -> !f")
    assert "addf" in str(passloom.Pipeline().run(kind))


def test_an_invalid_op_without_tiles_gets_the_verifiers_error():
    with pytest.raises(passloom.PassloomError, match="must be floating-point-like"):
        passloom.Pipeline().run("func.func @f(%n: i8) { arith.negf %n : i8 return }")


class RandomProgram:
    """Ops whose results are exact or correctly rounded, with the values that NumPy gives them."""

    def __init__(self, seed):
        self.rng, self.lines, self.count = np.random.default_rng(seed), [], 0
        self.values = {"%x": X, "%y": Y}
        for _ in range(14):
            steps = [self.binary, self.kind, self.constant, self.convert, self.select, self.loop]
            self.rng.choice(steps, p=[0.3, 0.15, 0.1, 0.2, 0.2, 0.05])()
        # Each of the last values counts, so that several have users outside their chains.
        total = "%x"
        for name in list(self.values)[-4:]:
            wide = name if self.type(name) == "!f" else self.convert(name)
            total = self.add(f"arith.addf {total}, {wide} : !f", self[total] + self[wide])
        self.source = kernel("\n".join([*self.lines, f"%r = arith.negf {total} : !f"]))
        self.expected = -self[total]

    def __getitem__(self, name):
        return self.values[name]

    def type(self, name):
        return "!f" if self[name].dtype == np.float32 else "!h"

    def add(self, op, value=None):
        self.count += 1
        self.lines.append(f"%{self.count} = {op}")
        if value is not None:
            self.values[f"%{self.count}"] = value
        return f"%{self.count}"

    def pair(self):
        a = self.rng.choice(list(self.values)[-4:])
        b = self.rng.choice([name for name in self.values if self.type(name) == self.type(a)])
        return a, b, self.type(a)

    def binary(self):
        a, b, of = self.pair()
        name, apply = [("addf", np.add), ("subf", np.subtract), ("minimumf", np.minimum)][
            self.rng.integers(3)
        ]
        self.add(f"arith.{name} {a}, {b} : {of}", apply(self[a], self[b]))

    def kind(self):
        a, b, of = self.pair()
        op = f"gpu.subgroup_mma_elementwise maxf {a}, {b} : ({of}, {of}) -> {of}"
        self.add(op, np.maximum(self[a], self[b]))

    def constant(self):
        of = self.pair()[2]
        scalar = self.add(f"arith.constant 0.75 : {'f32' if of == '!f' else 'f16'}")
        self.add(
            f"gpu.subgroup_mma_constant_matrix {scalar} : {of}", np.full_like(X, 0.75, TYPES[of])
        )

    def convert(self, a=None):
        a = a or self.pair()[0]
        if self.type(a) == "!f":
            return self.add(f"arith.truncf {a} : !f to !h", self[a].astype(np.float16))
        return self.add(f"arith.extf {a} : !h to !f", self[a].astype(np.float32))

    def select(self):
        (a, b, first), (c, d, second), (e, f, of) = self.pair(), self.pair(), self.pair()
        less = self.add(f"arith.cmpf olt, {a}, {b} : {first}")
        more = self.add(f"arith.cmpf ogt, {c}, {d} : {second}")
        mask = self.add(f"arith.xori {less}, {more} : i1")
        chosen = np.where((self[a] < self[b]) ^ (self[c] > self[d]), self[e], self[f])
        self.add(f"arith.select {mask}, {e}, {f} : {of}", chosen)

    def loop(self):
        a, b, of = self.pair()
        one, two = (self.add(f"arith.constant {n} : index") for n in (1, 2))
        op = f"""scf.for %k = %c0 to {two} step {one} iter_args(%t = {a}) -> {of} {{
          %u = arith.subf {b}, %t : {of}
          %v = math.absf %u : {of}
          scf.yield %v : {of}
        }}"""
        self.add(op, abs(self[b] - abs(self[b] - self[a])))


@pytest.mark.parametrize("seed", range(12))
def test_random_chains(seed):
    program = RandomProgram(seed)
    np.testing.assert_array_equal(result_of(program.source), program.expected, program.source)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_rounding_mode_is_not_ignored(target):
    body = "%h = arith.truncf %x toward_zero : !f to !h\n%r = arith.extf %h : !h to !f"
    with pytest.raises(passloom.PassloomError, match="rounds only to the nearest even"):
        passloom.compile(kernel(body), target=target)


def test_tiles_may_be_in_an_execute_region():
    body = """scf.execute_region { gpu.barrier scf.yield }
      %r = scf.execute_region -> !f { %d = arith.subf %x, %y : !f scf.yield %d : !f }"""
    np.testing.assert_array_equal(result_of(kernel(body)), X - Y)
