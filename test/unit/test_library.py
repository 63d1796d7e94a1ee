"""Products through the `host` library, against NumPy, and the books that the library keeps."""

import gc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from mlir import ir

import passloom
from passloom.pipeline.contexts import new_context
from passloom.runtime.library.calls import Calls
from passloom.runtime.library.host import Host
from passloom_plugin import loom
from passloom_plugin.core.building import constant
from passloom_plugin.core.traversal import body_of, ops_of
from support import library_cases
from support.formats import random_array, tensor_type
from support.products import (
    INTO_DENSE,
    INTO_SPARSE,
    LAYOUTS,
    into_empty,
    problem,
    with_empty_rows,
)

ROOT = Path(__file__).parents[2]
KERNELS = (ROOT / "test/lit/handles/cases/sparse_codegen_kernels.mlir").read_text()
REQUESTS = library_cases.cases()


def counted(kernel, *arguments, leaked=0):
    """The result, and what the call added to the library's counts. It must leave nothing alive."""
    before = kernel.library.counts
    result = kernel(*arguments)
    added = {name: count - before[name] for name, count in kernel.library.counts.items()}
    assert (added["live handles"], added["live buffers"]) == (0, leaked)
    return result, added


@pytest.mark.parametrize("name", REQUESTS)
def test_what_the_library_computes_and_refuses(name):
    library_cases.check_all(REQUESTS[name], calls := Calls(Host()))
    assert not calls.handles and not calls.buffers


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("subscripts", "element"), INTO_DENSE)
def test_products_with_a_dense_result(layout, subscripts, element):
    source, _, (A, B, C) = problem(subscripts, [layout, None, None], element)
    result, added = counted(passloom.compile(source, library="host"), A, B, C)
    np.testing.assert_array_equal(result, C + np.einsum(subscripts, A, B), strict=True)
    assert added["spmat"] == 1


@pytest.mark.parametrize(("element", "width"), [("f64", 0), ("complex<f32>", 32)])
@pytest.mark.parametrize(("subscripts", "formats"), INTO_SPARSE)
def test_products_with_a_sparse_result(subscripts, formats, element, width):
    source, types, (*inputs, unused) = problem(subscripts, formats, element, width)
    kernel = passloom.compile(into_empty(source, types), library="host", fallback=False)
    for given in with_empty_rows(inputs[0]):
        result, added = counted(kernel, given, *inputs[1:], unused)
        assert (result.format, added["env"]) == (formats[-1][:3], 1)
        np.testing.assert_array_equal(result.toarray(), np.einsum(subscripts, given, *inputs[1:]))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_loop_describes_the_pattern_of_an_sddmm_once(layout):
    source, types, (S, A, B, _) = problem("ij,ik,kj->ij", [layout, None, None, layout], "f64")
    sparse, dense = types[:2]
    source = f"""{into_empty(source, types)}
    func.func @main(%S: {sparse}, %A: {dense}, %B: {dense}, %n: index) -> {dense} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %last = scf.for %i = %c0 to %n step %c1 iter_args(%a = %A) -> {dense} {{
        %s = func.call @kernel(%S, %a, %B, %S) : ({", ".join(types)}) -> {sparse}
        %next = linalg.matmul indexing_maps = [affine_map<(i, k, j) -> (i, j)>,
            affine_map<(i, k, j) -> (k, j)>, affine_map<(i, k, j) -> (i, k)>]
            ins(%s, %B : {sparse}, {dense}) outs(%a : {dense}) -> {dense}
        scf.yield %next : {dense}
      }}
      return %last : {dense}
    }}"""
    result, added = counted(passloom.compile(source, library="host"), S, A, B, 3)
    for _ in range(3):
        A = A + (S * (A @ B)) @ B.T
    np.testing.assert_array_equal(result, A)
    # Only the SpMM's sparse matrix is new in each step.
    assert (added["spmat"], added["dnmat"]) == (1 + 3, 4)


@pytest.mark.parametrize("by_upstream", [False, True])
def test_upstreams_four_kernels(by_upstream):
    """By upstream: its own library calls, which passloom then refines, checks and runs."""
    source = KERNELS
    if by_upstream:
        passes = (
            "linalg-generalize-named-ops,sparse-gpu-codegen{num-threads=0 enable-runtime-library=0}"
        )
        source = str(passloom.Pipeline(passes).run(KERNELS))
        assert "gpu.spgemm_copy" in source and "linalg.generic" not in source
    random = np.random.default_rng(0)
    S, T = (random_array(random, (8, 8), "f64", "csr") for _ in range(2))
    A, B = (random_array(random, (8, 8)) for _ in range(2))

    def run(entry, *arguments):
        # Upstream's SpGEMM never frees the two empty buffers that its result starts with.
        leaked = 2 if by_upstream and entry == "spgemm" else 0
        result, _ = counted(
            passloom.compile(source, entry, library="host"), *arguments, leaked=leaked
        )
        return passloom.tensor(result).toarray()

    np.testing.assert_array_equal(run("spmv", S, A[0], B[0].copy()), B[0] + S @ A[0])
    np.testing.assert_array_equal(run("spmm", S, A, B.copy()), B + S @ A)
    np.testing.assert_array_equal(run("spgemm", S, T), S @ T)
    np.testing.assert_array_equal(run("sddmm", S, A, B), S + (S != 0) * (A @ B))


@pytest.mark.parametrize(
    ("subscripts", "formats", "element"),
    [
        ("ij,j->i", ["dcsr", None, None], "f64"),
        ("ij,j->i", ["csr", None, None], "i32"),
        ("ij,ij->i", ["csr", None, None], "f64"),
        ("ij,jk->i", ["csr", None, None], "f64"),
        ("ij,jk->ik", [None, None, "csr"], "f64"),
    ],
)
def test_anything_else_is_left_alone(subscripts, formats, element):
    source = problem(subscripts, formats, element)[0]
    assert str(passloom.Pipeline("loom-sparse-to-handles").run(source)) == str(
        passloom.Pipeline().run(source)
    )


def test_conjugate_gradient_uploads_its_matrix_once_and_a_snapshot_stays():
    A = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(400, 400)).tocsr()
    b, example = np.ones(400), ROOT / "examples/conjugate_gradient.mlir"
    kernel = passloom.compile(example, library="host")
    x, added = counted(kernel, A, b, 200)
    np.testing.assert_allclose(A @ x, b, atol=1e-6)
    np.testing.assert_allclose(passloom.compile(example)(A, b, 200), x)
    # Each step uploads p and downloads A p.
    assert (added["spmat"], added["env"], added["copies"]) == (1, 1, 3 + 2 * 200)
    assert (added["dnvec"], added["allocations"]) == (2, 3 + 2 + 1)

    snapshot, device = passloom.tensor(A), kernel.library._calls.backend._memory
    before = len(device)
    assert [counted(kernel, snapshot, b, 5)[1]["copies"] for _ in range(2)] == [13, 10]
    del snapshot
    gc.collect()
    kernel(A, b, 0)
    assert len(device) == before


def built(copies_in):
    """y = 2 conj(A)^T x + 3 y from the builders, on a view with an offset."""
    text = """
        !v = memref<?xcomplex<f32>>
        !i = memref<?xi64>
        func.func @f(%hp: !i, %hc: !i, %ha: !v, %hx: !v, %hy: !v, %n: index, %z: index) {
          %c1 = arith.constant 1 : index
          %more = arith.addi %n, %c1 : index
          %p = gpu.alloc (%more) : !i
          %c = gpu.alloc (%z) : !i
          %a = gpu.alloc (%z) : !v
          %padded = gpu.alloc (%more) : !v
          %y = gpu.alloc (%n) : !v
          %w = gpu.alloc () : memref<64xi8>
          %x = memref.subview %padded[1] [%n] [1]
              : !v to memref<?xcomplex<f32>, strided<[1], offset: 1>>
          gpu.memcpy %p, %hp : !i, !i
          gpu.memcpy %c, %hc : !i, !i
          gpu.memcpy %a, %ha : !v, !v
          gpu.memcpy %y, %hy : !v, !v
          COPY
          gpu.memcpy %hy, %y : !v, !v
          gpu.dealloc %p : !i
          gpu.dealloc %c : !i
          gpu.dealloc %a : !v
          gpu.dealloc %padded : !v
          gpu.dealloc %y : !v
          gpu.dealloc %w : memref<64xi8>
          return
        }"""
    with new_context(), ir.Location.unknown():
        module = ir.Module.parse(
            text.replace("COPY", "gpu.memcpy %padded, %hx : !v, !v" * copies_in)
        )
        block = body_of(module.body.operations[0])
        ops, (n, entries) = ops_of(block), list(block.arguments)[-2:]
        positions, coordinates, values, _, y, workspace, x = (op.result for op in ops[2:9])
        with ir.InsertionPoint(ops[-8]):
            env = loom.create_env().result
            A = loom.create_spmat("csr", (n, n, entries), (positions, coordinates), values).result
            vectors = [loom.create_dnvec(each, n).result for each in (x, y)]
            alpha, beta = (constant(y.type.element_type, number) for number in (2, 3))
            product = loom.Product(
                env, alpha, A, vectors[0], beta, vectors[1], transpose_a="conjugate"
            )
            done = product.spmv(workspace, after=[]).result
            for handle in (A, *vectors, env):
                done = loom.destroy(handle, after=[done]).result
            ir.Operation.create("gpu.wait", [], [done])
    return passloom.compile(module, library="host")


def test_the_builders_and_a_missing_copy():
    A = scipy.sparse.csr_array(np.array([[1, 2j], [0, 3]], np.complex64))
    x, y = np.array([9, 1, 1j], np.complex64), np.ones(2, np.complex64)
    arguments = [A.indptr.astype(int), A.indices.astype(int), A.data, x, y, 2, 3]
    counted(built(copies_in=True), *arguments)
    np.testing.assert_array_equal(y, 2 * A.conj().T @ x[1:] + 3)
    built(copies_in=False)(*arguments)
    assert np.isnan(y).all()


def test_a_library_error_releases_everything():
    kernel, one = built(copies_in=True), np.ones(1, np.complex64)
    before = kernel.library.counts
    with pytest.raises(passloom.PassloomError, match=r"spmv failed: .*indices\[0\] is 5"):
        kernel(np.array([0, 1]), np.array([5]), one, one, one, 1, 1)
    after = kernel.library.counts
    assert [
        after[name] - before[name] for name in ("live handles", "live buffers", "allocations")
    ] == [0, 0, 6]


def test_one_function_serves_a_vector_and_a_matrix():
    """The library checks the kind of each handle that is destroyed."""
    source = (ROOT / "test/lit/handles/specialize.mlir").read_text().split("// -----")[0]
    source += """
    func.func @main(%n: index) {
      %m = gpu.alloc (%n) : memref<?xf64>
      call @root(%m, %n) : (memref<?xf64>, index) -> ()
      gpu.dealloc %m : memref<?xf64>
      return
    }"""
    refined = passloom.Pipeline("loom-refine-handles").run(source)
    _, added = counted(passloom.compile(refined, library="host"), 1)
    assert (added["dnvec"], added["dnmat"]) == (2, 2)


def test_host_memory_is_not_device_memory():
    source = (ROOT / "test/lit/handles/cases/sync_not_lowered.mlir").read_text()
    with pytest.raises(passloom.PassloomError, match="is not device memory"):
        passloom.compile(source, library="host")(np.ones(3), 3)
    with pytest.raises(passloom.PassloomError, match="name a library"):
        passloom.compile(source)
    with pytest.raises(passloom.PassloomError, match="unknown library 'blas'"):
        passloom.compile(source, library="blas")


STEP = "%next = linalg.matvec ins(%A, %x : !S, !V) outs(%x : !V) -> !V"
LOOP = f"""%inner = scf.for %j = %c0 to %n step %c1 iter_args(%x = %outer) -> !V {{
    {STEP}
    scf.yield %next : !V
}}"""
BRANCH = f"""%x = tensor.cast %outer : !V to !V
%is_odd = arith.index_cast %i : index to i1
%inner = scf.if %is_odd -> !V {{
    {STEP}
    scf.yield %next : !V
}} else {{
    scf.yield %x : !V
}}"""


@pytest.mark.parametrize("size", [None, 6])
@pytest.mark.parametrize(("body", "steps", "vectors"), [(LOOP, 16, 2), (BRANCH, 2, 4)])
def test_steps_share_device_vectors_unless_a_branch_guards_them(size, body, steps, vectors):
    source = f"""
    !S = {tensor_type([size, size], "f64", "csr")}
    !V = {tensor_type([size], "f64")}
    func.func @power(%A: !S, %start: !V, %n: index) -> !V {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %last = scf.for %i = %c0 to %n step %c1 iter_args(%outer = %start) -> !V {{
        {body}
        scf.yield %inner : !V
      }}
      return %last : !V
    }}"""
    kernel, x = passloom.compile(source, library="host"), np.arange(6.0)
    A = random_array(np.random.default_rng(0), (6, 6), "f64", "csr")
    result, added = counted(kernel, A, x, 4)
    np.testing.assert_allclose(result, np.linalg.matrix_power(np.eye(6) + A, steps) @ x)
    assert (added["spmat"], added["dnvec"]) == (1, vectors)
    np.testing.assert_array_equal(counted(kernel, A, x, 0)[0], np.arange(6.0))


def test_many_independent_flags_do_not_multiply_the_paths():
    handle, flags = "!gpu.sparse.dntensor_handle", range(20)
    steps = (
        f"""%v{n} = gpu.create_dn_tensor %m, %size : index into memref<1xf64>
        call @destroy_if(%flag{n}, %v{n}) : (i1, {handle}) -> ()
        scf.if %flag{n} {{}} else {{ gpu.destroy_dn_tensor %v{n} }}
        """
        for n in flags
    )
    source = f"""
    func.func private @destroy_if(%flag: i1, %v: {handle}) {{
      scf.if %flag {{ gpu.destroy_dn_tensor %v }}
      return
    }}
    func.func @main(%size: index, {", ".join(f"%flag{n}: i1" for n in flags)}) {{
      %m = gpu.alloc () : memref<1xf64>
      {"".join(steps)}
      gpu.dealloc %m : memref<1xf64>
      return
    }}"""
    refined = passloom.Pipeline("loom-refine-handles").run(source)
    kernel = passloom.compile(refined, library="host")
    assert counted(kernel, 1, *(n % 3 == 0 for n in flags))[1]["dnvec"] == 20


@pytest.mark.parametrize(("element", "size"), [("vector<4xf32>", 16), ("i24", 4), ("i1", 1)])
def test_a_copy_moves_whole_elements(element, size):
    whole, rest = f"memref<4x{element}>", f"memref<3x{element}, strided<[1], offset: 1>>"
    source = f"""func.func @copy(%x: memref<?xi8>, %y: memref<?xi8>) {{
      %c0 = arith.constant 0 : index
      %source = memref.view %x[%c0][] : memref<?xi8> to {whole}
      %target = memref.view %y[%c0][] : memref<?xi8> to memref<3x{element}>
      %device = gpu.alloc () : {whole}
      gpu.memcpy %device, %source : {whole}, {whole}
      %rest = memref.subview %device[1] [3] [1] : {whole} to {rest}
      gpu.memcpy %target, %rest : memref<3x{element}>, {rest}
      gpu.dealloc %device : {whole}
      return
    }}"""
    x, y = np.arange(4 * size, dtype=np.int8), np.zeros(3 * size, np.int8)
    counted(passloom.compile(source, library="host"), x, y)
    np.testing.assert_array_equal(y, x[size:])
