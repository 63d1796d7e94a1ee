"""The stages: a user's passes between them, their IR, and their guards in `passloom-opt`."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from mlir import ir
from mlir.dialects import arith, memref

import passloom
from passloom import CompileError, PassloomError, Pipeline
from passloom.pipeline.toolchain import program, runner_libraries
from passloom_plugin import MODIFIED, Pass, PassError, apply_once, pattern, remark
from passloom_plugin.core.traversal import ops_in
from support.rewriting import python_pass

EXAMPLES = Path(__file__).parents[2] / "examples"
SPMV = EXAMPLES / "spmv.mlir"
STAGES = ["tensors", "iteration", "loops", "scheduled", "llvm"]

A = scipy.sparse.random_array((3000, 2000), density=0.02, format="csr", rng=0)
X = np.linspace(-1, 1, 2000)

PICK = """
func.func @pick(%x: tensor<?xf64>, %m: memref<?xf64>, %i: index, %j: index, %d: index) -> f64 {
  %k = arith.divui %i, %d : index
  %a = tensor.extract %x[%k] : tensor<?xf64>
  %b = memref.load %m[%j] : memref<?xf64>
  %sum = arith.addf %a, %b : f64
  return %sum : f64
}"""

DOUBLE = """
gpu.module @m {
  gpu.func @double(%x: memref<32xf32>) kernel {
    %i = gpu.thread_id x
    %two = arith.constant 2.0 : f32
    %a = memref.load %x[%i] : memref<32xf32>
    %b = arith.mulf %a, %two : f32
    memref.store %b, %x[%i] : memref<32xf32>
    gpu.return
  }
}"""


@pattern("arith.mulf", "llvm.fmul")
def add_instead(op):
    name = "arith.addf" if op.operation.name == "arith.mulf" else "llvm.fadd"
    return ir.Operation.create(name, [op.result.type], list(op.operands))


ADD_INSTEAD = python_pass(lambda root: apply_once(root, [add_instead]))


@pytest.mark.parametrize("stage", STAGES)
def test_a_pass_changes_the_kernel_after_any_stage(stage, tmp_path):
    passes = {stage: ["linalg-generalize-named-ops", ADD_INSTEAD]}
    kernel = passloom.compile(SPMV, threads=2, passes=passes)
    # On tensors, the sum is over absent entries too.
    expected = A.sum(axis=1) + (X.sum() if stage == "tensors" else (A != 0) @ X)
    np.testing.assert_allclose(kernel(A, X), expected, atol=1e-10)
    kernel.export(tmp_path)
    np.testing.assert_allclose(passloom.load_kernel(tmp_path)(A, X), expected, atol=1e-10)
    np.testing.assert_allclose(passloom.compile(SPMV)(A, X), A @ X, atol=1e-10)


def test_passes_run_here_once_and_in_the_order_of_the_stages():
    seen = []

    def spy(stage):
        return python_pass(lambda root: seen.append((stage, str(root))))

    kernel = passloom.compile(SPMV, passes={stage: spy(stage) for stage in reversed(STAGES)})
    assert [(stage, kernel.ir(stage)) for stage in STAGES] == seen
    assert kernel.ir("llvm") == passloom.compile(SPMV, passes={"llvm": "symbol-dce"}).ir("llvm")


def test_a_python_pass_depends_on_a_variable_runs_again():
    names = []
    changing = python_pass(lambda root: apply_once(root, [add_instead] * len(names)))
    assert passloom.compile(SPMV, passes={"loops": changing})([[2.0]], [5.0]) == 10
    names.append("add")
    assert passloom.compile(SPMV, passes={"loops": changing})([[2.0]], [5.0]) == 7


def test_a_pickle_needs_none_of_the_passes():
    kernel = passloom.compile(SPMV, passes={"loops": [ADD_INSTEAD, "cse"]})
    script = """if True:
        import pickle, sys
        kernel = pickle.load(sys.stdin.buffer)
        print(kernel([[2.0]], [5.0]), *("mulf" in kernel.ir(s) for s in ("loops", "iteration")))"""
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(kernel), capture_output=True
    )
    assert done.stdout == b"[7.] False True\n", done.stderr


@pattern(memref.LoadOp)
def load_anew(op):
    return memref.LoadOp(op.memref, op.indices, loc=ir.Location.unknown())


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    "passes",
    ["strip-debuginfo,canonicalize,cse", python_pass(lambda root: apply_once(root, [load_anew]))],
    ids=["native", "rebuilding"],
)
def test_every_guard_stays(stage, passes):
    pick, x = passloom.compile(PICK, passes={stage: passes}), np.arange(3.0)
    assert pick(x, 10 * x, 4, 1, 2) == 12
    for indices, complaint in [((6, 1, 2), "3 and 3"), ((4, 9, 2), "9 and 3"), ((4, 1, 0), "zero")]:
        with pytest.raises(PassloomError, match=complaint):
            pick(x, 10 * x, *indices)
    with pytest.raises(PassloomError, match=r"\(%x\) is 5, but must equal .* which is 2000"):
        passloom.compile(SPMV, passes={stage: passes})(A, X[:5])


def test_what_a_pass_adds_on_tensors_is_guarded_too():
    @pattern("func.return")
    def add_x(op):
        op.operands[0] = arith.addf(op.operands[0], op.operation.block.arguments[1])
        return MODIFIED

    kernel = passloom.compile(
        SPMV, passes={"tensors": python_pass(lambda m: apply_once(m, [add_x]))}
    )
    np.testing.assert_allclose(kernel(A[:2000], X), A[:2000] @ X + X, atol=1e-10)
    with pytest.raises(PassloomError, match=r"is 2000, but must equal .* which is 3000"):
        kernel(A, X)


@pytest.mark.parametrize("operand", ["tensor<?xf64>", "tensor<?xf64, #vector>"])
def test_a_load_in_the_body_of_a_linalg_op_is_guarded(operand):
    kernel = passloom.compile(f"""
        #vector = #sparse_tensor.encoding<{{map = (i) -> (i : compressed)}}>
        func.func @f(%x: {operand}, %m: memref<?xf64>, %out: tensor<?xf64>) -> tensor<?xf64> {{
          %y = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                               iterator_types = ["parallel"]}}
              ins(%x : {operand}) outs(%out : tensor<?xf64>) {{
          ^bb0(%a: f64, %_: f64):
            %i = linalg.index 0 : index
            %b = memref.load %m[%i] : memref<?xf64>
            %product = arith.mulf %a, %b : f64
            linalg.yield %product : f64
          }} -> tensor<?xf64>
          return %y : tensor<?xf64>
        }}""")
    x = np.arange(1.0, 41)
    assert kernel(x, x.copy(), np.zeros(40)).tolist() == (x * x).tolist()
    with pytest.raises(PassloomError, match="an index must be less than"):
        kernel(x, x[:39].copy(), np.zeros(40))


def test_an_assertion_that_a_pass_puts_into_a_task_raises():
    @pattern("arith.mulf")
    def assert_small(op):
        if isinstance(op.result.type, ir.VectorType):
            return None
        limit = arith.constant(op.result.type, 1e6)
        is_small = arith.cmpf(arith.CmpFPredicate.OLT, op.rhs, limit)
        ir.Operation.create("cf.assert", [], [is_small], {"msg": ir.StringAttr.get("too large")})
        return ir.Operation.create("arith.mulf", [op.result.type], list(op.operands))

    checking = python_pass(lambda root: apply_once(root, [assert_small]))
    kernel = passloom.compile(SPMV, threads=2, passes={"scheduled": checking})
    np.testing.assert_allclose(kernel(A, X), A @ X, atol=1e-10)
    with pytest.raises(PassloomError, match="too large"):
        kernel(A, 1e9 * X)


def test_a_prefetch_keeps_the_threads_and_gets_no_remark(caplog):
    passloom.load_plugin(EXAMPLES / "prefetch.py")
    kernel = passloom.compile(SPMV, threads=2, passes={"loops": "prefetch-gathers{distance=8}"})
    np.testing.assert_allclose(kernel(A, X), A @ X, atol=1e-10)
    assert "llvm.intr.prefetch" in kernel.ir("llvm") and "@loom_parallel" in kernel.ir("llvm")
    assert not caplog.text


def test_each_stage_has_its_ops_and_parses_again():
    kernel = passloom.compile(SPMV, threads=2)
    marks = ["linalg.matvec", "sparse_tensor.iterate", "scf.for", "loom.threads", "llvm.fmul"]
    for stage, mark, earlier in zip(STAGES, marks, ["", *marks], strict=False):
        text = kernel.ir(stage)
        assert mark in text
        assert not earlier or stage == "scheduled" or earlier not in text
        assert mark in str(Pipeline().run(text))


@pytest.mark.parametrize("stage", STAGES)
def test_loom_lower_runs_what_compile_runs(stage):
    def op_names(text):
        module = Pipeline().run(text)
        return [op.name for op in ops_in(module.operation)]

    lowered = Pipeline(f"loom-lower{{runtime raw threads=2 until={stage}}}").run(SPMV)
    assert op_names(str(lowered)) == op_names(passloom.compile(SPMV, threads=2).ir(stage))


def test_the_ir_of_a_file_that_has_changed_since(tmp_path):
    (path := tmp_path / "f.mlir").write_text(PICK)
    kernel = passloom.compile(path)
    path.unlink()
    assert "@pick" in kernel.ir("loops")


@pytest.mark.parametrize("stage", ["tensors", "iteration"])
def test_ir_that_was_lowered_by_hand_keeps_its_guards(stage):
    kernel = passloom.compile(Pipeline(f"loom-lower{{until={stage}}}").run(SPMV))
    np.testing.assert_allclose(kernel(A, X), A @ X, atol=1e-10)
    with pytest.raises(PassloomError, match="is 2001, but must equal"):
        kernel(A, np.ones(2001))


@pytest.mark.parametrize("stage", ["loop", "LLVM", None, 3])
def test_an_unknown_stage(stage):
    listed = "the stages are tensors, iteration, loops, scheduled, llvm"
    with pytest.raises(PassloomError, match=listed):
        passloom.compile(SPMV, passes={stage: "cse"})
    with pytest.raises(PassloomError, match=listed):
        passloom.compile(SPMV).ir(stage)


@pytest.mark.parametrize(
    ("passes", "complaint"),
    [
        (["cse"], "must map stages to passes"),
        ({"loops": [Pass]}, "takes text or instances of passes"),
        ({"loops": "cs"}, "'cs' does not refer to a registered pass"),
        ({"tensors": "func.func(sparsifier)"}, "parser of pipelines crashed"),
        ({"iteration": "func.func(cse,sccp)"}, "'sccp' cannot follow the stage 'iteration'"),
        ({"loops": "buffer-loop-hoisting"}, "frees are in place already"),
        ({"tensors": "symbol-privatize"}, "must keep @spmv public and with its type"),
        ({"loops": "convert-func-to-llvm"}, "must keep @spmv public and with its type"),
    ],
)
def test_passes_that_cannot_serve(passes, complaint):
    with pytest.raises(PassloomError, match=complaint):
        passloom.compile(SPMV, passes=passes)


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_transform_script(is_nested):
    aliases, _, function = SPMV.read_text().partition("func.func")
    script = """
        transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
          %op = transform.structured.match ops{["linalg.matvec"]} in %root
              : (!transform.any_op) -> !transform.any_op
          %generic = transform.structured.generalize %op : (!transform.any_op) -> !transform.any_op
          transform.yield
        }"""
    head, function = "module attributes {transform.with_named_sequence} {", f"func.func{function}"
    source = aliases + (function + head if is_nested else head + function) + script + "}"
    kernel = passloom.compile(source, passes={"tensors": "transform-interpreter"})
    assert "= linalg.generic" in kernel.ir("tensors")
    for each in kernel, passloom.compile(source):
        np.testing.assert_allclose(each(A, X), A @ X, atol=1e-10)


def test_a_request_that_a_pass_drops_gets_a_remark(caplog):
    source = SPMV.read_text().replace("linalg.matvec", "linalg.matvec {loom.thread_loop = 0}")
    passloom.compile(source, threads=2, passes={"tensors": "cse", "loops": "cse"})
    assert not caplog.text
    passloom.compile(source, threads=2, passes={"tensors": "linalg-generalize-named-ops"})
    assert ":13:8: remark: the passes after 'tensors' have dropped" in caplog.text


MARKED = """
memref.global "private" constant @table : memref<1xf64> = dense<2.0>
func.func @f(%x: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %x, %c0 : memref<?xf64>
  scf.for %i = %c0 to %n step %c1 {
    %table = memref.get_global @table : memref<1xf64>
    %factor = memref.load %table[%c0] : memref<1xf64>
    %a = memref.load %x[%i] : memref<?xf64>
    %b = arith.mulf %a, %factor : f64
    memref.store %b, %x[%i] : memref<?xf64>
  } {loom.parallel}
  return
}"""


def test_a_global_costs_a_marked_loop_nothing(caplog):
    kernel = passloom.compile(MARKED, threads=2)
    kernel(x := np.arange(100_001.0))
    assert x.tolist() == list(range(0, 200_001, 2)) and not caplog.text
    assert "loom.threads" in kernel.ir("scheduled") and "vector.load" in kernel.ir("scheduled")


@pytest.mark.parametrize(
    ("fact", "complaint"),
    [("loom.paralel", "unknown fact 'loom.paralel'"), ("loom.parallel = false", "cannot be false")],
)
def test_a_fact_that_is_mistyped(fact, complaint):
    with pytest.raises(CompileError, match=complaint):
        passloom.compile(MARKED.replace("loom.parallel", fact))


def test_errors_and_remarks_of_a_pass_quote_the_source(caplog):
    def complain(root):
        (product,) = ops_in(root, "arith.mulf")
        remark(product, "a product")
        raise PassError(product, "no products")

    with pytest.raises(CompileError, match=r"spmv.mlir:\d+:\d+: error: no products\n.*matvec"):
        passloom.compile(SPMV, passes={"loops": python_pass(complain)})
    assert re.search(r"spmv.mlir:\d+:\d+: remark: a product\n.*matvec", caplog.text)


@pytest.mark.parametrize("target", ["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def test_a_pass_on_a_gpu_kernel(target):
    kernel = passloom.compile(DOUBLE, target=target, passes={"tensors": ADD_INSTEAD})
    kernel(x := np.arange(32, dtype=np.float32), block=32)
    assert x.tolist() == list(range(2, 34))
    assert {"cpu": "llvm.fadd", "vulkan": "spirv.FAdd"}[target] in kernel.ir("llvm")
    assert kernel.ptx is None


@pytest.mark.parametrize("stage", STAGES)
def test_a_cuda_kernel_shows_its_ptx(stage, tmp_path):
    plain = passloom.compile(DOUBLE.replace("2.0", "3.0"), target="cuda")
    kernel = passloom.compile(
        DOUBLE.replace("2.0", "3.0"), target="cuda", passes={stage: ADD_INSTEAD}
    )
    assert re.search(r"mul\S*f32", plain.ptx) and not re.search(r"mul\S*f32", kernel.ptx)
    assert "gpu.func" in kernel.ir("loops")
    assert "nvvm.kernel" in kernel.ir("llvm") and "// .visible .entry" in kernel.ir("llvm")
    kernel.export(tmp_path)
    assert (
        passloom.load_kernel(tmp_path).ptx == pickle.loads(pickle.dumps(kernel)).ptx == kernel.ptx
    )
    with pytest.raises(PassloomError, match="a bundle holds no IR"):
        passloom.load_kernel(tmp_path).ir("llvm")


def test_a_guard_on_the_stock_runner_prints_its_message():
    lowered = Pipeline("loom-lower").run("""
        memref.global @size : memref<index> = dense<3>
        func.func @main() {
          %size = memref.get_global @size : memref<index>
          %three = memref.load %size[] : memref<index>
          %six = arith.addi %three, %three : index
          vector.print %three : index
          %a = memref.alloc(%three) : memref<?xf64>
          %b = memref.alloc(%six) : memref<?xf64>
          linalg.copy ins(%a : memref<?xf64>) outs(%b : memref<?xf64>)
          return
        }""")
    libraries = ",".join(map(str, runner_libraries()))
    command = [program("mlir-runner"), "--entry-point-result=void", f"--shared-libs={libraries}"]
    done = subprocess.run(command, input=str(lowered), capture_output=True, text=True)
    assert done.returncode
    assert re.fullmatch(r"3\n-:10:11: 'linalg.copy' needs .* but they are 3 and 6\n", done.stdout)


def test_the_command_runs_passes_after_a_stage():
    def run(*flags):
        command = [Path(sys.executable).with_name("passloom-run"), SPMV, "ones:2x3", "2", *flags]
        return subprocess.run(command, capture_output=True, text=True)

    plugin = ["--load-pass-plugin", EXAMPLES / "prefetch.py"]
    done = run(
        *plugin, "--after=loops=prefetch-gathers{distance=4},cse", "--after", "loops=print-ir"
    )
    assert done.stdout.split() == ["6.0", "6.0"] and "memref.prefetch" in done.stderr
    assert "the stages are tensors" in run("--after", "lops=cse").stderr
    assert "expected STAGE=PIPELINE" in run("--after", "cse").stderr
