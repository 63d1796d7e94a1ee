"""Our own lowering of storage, and of the ops that move entries, against NumPy."""

import os
import subprocess

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom import PassloomError
from passloom.check import Kind
from support.formats import random_array, tensor_type
from support.memory import bytes_in_use

ANY = (None, None)
PAIRS = [("csr", "csr"), ("coo-unordered", "dcsc"), ("bsr", "coo-aos"), ("csc", None)]


def kernel_of(arguments, results, body):
    """It returns %r, or else %r0, %r1 and so on."""
    names = ", ".join(f"%r{n}" for n in range(len(results))) if len(results) > 1 else "%r"
    types = ", ".join(results)
    source = f"func.func @f({arguments}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"
    return passloom.compile(source, fallback=False, threads=2)


def matrix(shape=(8, 12), name="csr", seed=0):
    return random_array(np.random.default_rng(seed), shape, name=name, density=0.4)


def assert_holds(result, expected):
    np.testing.assert_array_equal(
        result.toarray() if hasattr(result, "toarray") else result, expected
    )


def spelled(shape, levels, element="f64"):
    sizes, names = "".join(f"{size}x" for size in shape), ", ".join("ijk"[: len(shape)])
    return f"tensor<{sizes}{element}, #sparse_tensor.encoding<{{map = ({names}) -> ({levels})}}>>"


@pytest.mark.parametrize(("old", "new"), PAIRS)
def test_slices_with_any_strides(old, new):
    whole, part = tensor_type(ANY, "f64", old, 32), tensor_type(ANY, "f64", new, 32)
    kernel = kernel_of(
        f"%a: {whole}, %i: index, %j: index, %m: index, %n: index, %s: index, %t: index",
        [part],
        f"%r = tensor.extract_slice %a[%i, %j][%m, %n][%s, %t] : {whole} to {part}",
    )
    a = matrix()
    for i, j, m, n, s, t in [(1, 2, 3, 4, 2, 3), (7, 11, 4, 3, -2, -1), (2, 0, 3, 12, 0, 1)]:
        taken = np.ix_(i + s * np.arange(m), j + t * np.arange(n))
        assert_holds(kernel(a, i, j, m, n, s, t), a[taken])
    assert kernel(a, 8, 0, 0, 3, 1, 1).shape == (0, 3)
    with pytest.raises(PassloomError, match="its last index below"):
        kernel(a, 0, 0, 5, 1, 2, 1)


def test_slices_and_elements_of_a_matrix_too_large_to_make_dense():
    side = 2**40
    whole, row = tensor_type((side, side), "f64", "coo"), tensor_type([side], "f64", "vector")
    kernel = kernel_of(
        f"%a: {whole}, %i: index, %j: index",
        ["index", "f64"],
        f"""%row = tensor.extract_slice %a[%i, 0][1, {side}][1, 1] : {whole} to {row}
            %r0 = sparse_tensor.number_of_entries %row : {row}
            %r1 = tensor.extract %a[%i, %j] : {whole}""",
    )
    a = scipy.sparse.coo_array(([1.0, 2, 3], ([5, 2**39, 2**39], [7, 0, 2**38])), (side, side))
    assert [tuple(kernel(a, *at)) for at in [(2**39, 2**38), (5, 6), (6, 7)]] == [
        (2, 3),
        (1, 0),
        (0, 0),
    ]
    with pytest.raises(PassloomError, match="its index below"):
        kernel(a, 0, side)


def test_a_body_looks_up_elements():
    of, vector = tensor_type((8, 12), "f64", "csr"), tensor_type([8], "f64", "vector")
    kernel = kernel_of(
        f"%a: {of}, %v: {vector}, %out: tensor<8xf64>",
        ["tensor<8xf64>"],
        f"""%r = linalg.map ins(%v : {vector}) outs(%out : tensor<8xf64>) (%x: f64, %_: f64) {{
              %i = linalg.index 0 : index
              %diagonal = tensor.extract %a[%i, %i] : {of}
              %sum = arith.addf %x, %diagonal : f64
              linalg.yield %sum : f64
            }}""",
    )
    a, v = matrix(), matrix([8])
    assert_holds(kernel(a, v, np.zeros(8)), v + np.diag(a))


@pytest.mark.parametrize("shape", [(3, 5), (None, None)])
def test_canonicalize_gives_a_slice_blocks_that_do_not_divide_it(checker, shape):
    whole, part = tensor_type((8, 12), "f64", "bsr"), tensor_type(shape, "f64", "csr")
    source = f"""func.func @f(%a: {whole}) -> {part} {{
        %c3 = arith.constant 3 : index
        %c5 = arith.constant 5 : index
        %r = tensor.extract_slice %a[%c3, 2][{"3, 5" if shape[0] else "%c3, %c5"}][1, 1]
            : {whole} to {part}
        return %r : {part} }}"""
    a = matrix(name="bsr")
    assert_holds(passloom.compile(source, passes={"tensors": "canonicalize"})(a), a[3:6, 2:7])
    assert checker.check(source, "canonicalize", quick=True)


def test_canonicalize_leaves_a_cast_of_a_slice_that_takes_all(checker):
    whole = tensor_type((8, 12), "f64", "csr")
    part = """tensor<8x12xf64, #sparse_tensor.encoding<{map = (i : #sparse_tensor<slice(0, 8, 1)>,
        j : #sparse_tensor<slice(0, 12, ?)>) -> (i : dense, j : compressed)}>>"""
    source = f"""func.func @f(%a: {whole}) -> (tensor<8x12xf64>, index) {{
        %c1 = arith.constant 1 : index
        %s = tensor.extract_slice %a[0, 0][8, 12][1, %c1] : {whole} to {part}
        %dense = sparse_tensor.convert %s : {part} to tensor<8x12xf64>
        %stride = sparse_tensor.slice.stride %s at 1 : {part}
        return %dense, %stride : tensor<8x12xf64>, index }}"""
    dense, stride = passloom.compile(source, passes={"tensors": "canonicalize"})(matrix())
    assert (dense == matrix()).all() and stride == 1
    assert checker.check(source, "canonicalize", quick=True)


@pytest.mark.parametrize("library", [None, "host"])
def test_a_slice_that_takes_all_of_another_has_its_own_stride(library):
    whole, half = (tensor_type(shape, "f64", "csr") for shape in [(8, 12), (8, 6)])
    part = """tensor<8x6xf64, #sparse_tensor.encoding<{map = (i : #sparse_tensor<slice(0, 8, 1)>,
        j : #sparse_tensor<slice(0, 6, ?)>) -> (i : dense, j : compressed)}>>"""
    source = f"""func.func @f(%a: {whole}) -> index {{
        %c1 = arith.constant 1 : index
        %half = tensor.extract_slice %a[0, 0][8, 6][1, 2] : {whole} to {half}
        %all = tensor.extract_slice %half[0, 0][8, 6][1, %c1] : {half} to {part}
        %stride = sparse_tensor.slice.stride %all at 1 : {part}
        return %stride : index }}"""
    assert passloom.compile(source, library=library)(matrix()) == 1


def test_a_slice_encoding_as_an_operand():
    whole = tensor_type((8, 12), "f64", "csr")
    part = """tensor<3x4xf64, #sparse_tensor.encoding<{map = (i : #sparse_tensor<slice(1, 3, 2)>,
        j : #sparse_tensor<slice(?, 4, 1)>) -> (i : dense, j : compressed)}>>"""
    kernel = kernel_of(
        f"%a: {whole}, %j: index, %x: tensor<4xf64>, %y: tensor<3xf64>",
        ["tensor<3xf64>", "index", "index"],
        f"""%s = tensor.extract_slice %a[1, %j][3, 4][2, 1] : {whole} to {part}
            %r0 = linalg.matvec ins(%s, %x : {part}, tensor<4xf64>) outs(%y : tensor<3xf64>)
                -> tensor<3xf64>
            %r1 = sparse_tensor.slice.offset %s at 1 : {part}
            %r2 = sparse_tensor.slice.stride %s at 0 : {part}""",
    )
    a, x = matrix(), np.arange(4.0)
    product, *slicing = kernel(a, 5, x, np.zeros(3))
    assert_holds(product, a[1:7:2, 5:9] @ x)
    assert slicing == [5, 2]


@pytest.mark.parametrize(("old", "new"), [*PAIRS, (None, "bsr")])
def test_padding_and_joining(old, new):
    part = tensor_type(ANY, "f64", old)
    other, result = tensor_type(ANY, "f64", "csr"), tensor_type(ANY, "f64", new)
    kernel = kernel_of(
        f"%a: {part}, %b: {other}, %n: index, %x: f64",
        [result] * 3,
        f"""%r0 = tensor.pad %a low[%n, 1] high[1, 3] {{
              ^bb0(%i: index, %j: index):
                tensor.yield %x : f64
            }} : {part} to {result}
            %r1 = tensor.concat dim(0) %a, %b : ({part}, {other}) -> {result}
            %r2 = tensor.concat dim(1) %b, %a, %b : ({other}, {part}, {other}) -> {result}""",
    )
    a, b = matrix(), matrix(seed=1)
    for x in (0, 2.5):
        padded, tall, wide = kernel(a, b, 3, x)
        assert_holds(padded, np.pad(a, [(3, 1), (1, 3)], constant_values=x))
        assert_holds(tall, np.vstack([a, b]))
        assert_holds(wide, np.hstack([b, a, b]))
    if new == "bsr":
        with pytest.raises(PassloomError, match="block size to divide dimension 0"):
            kernel(a, b, 2, 0)


def test_a_static_result_that_its_parts_do_not_fill():
    part, whole = tensor_type(ANY, "f64", "csr"), tensor_type((16, 12), "f64", "csr")
    body = f"%r = tensor.concat dim(0) %a, %a : ({part}, {part}) -> {whole}"
    with pytest.raises(PassloomError, match="dimension 0 of its result to be 16"):
        kernel_of(f"%a: {part}", [whole], body)(matrix((9, 12)))


def test_a_part_replaces_entries_and_nothing_leaks():
    whole, part = tensor_type(ANY, "f64", "csr"), tensor_type((2, 3), "f64", "csc")
    kernel = kernel_of(
        f"%a: {whole}, %p: {part}",
        [whole],
        f"%r = tensor.insert_slice %p into %a[1, 2][2, 3][3, 2] : {part} into {whole}",
    )
    a, p = matrix((200, 200)), matrix((2, 3))
    expected = a.copy()
    expected[1:5:3, 2:7:2] = p
    assert_holds(kernel(a, p), expected)
    before = bytes_in_use()
    for _ in range(5):
        kernel(a, p)
    assert bytes_in_use() - before < 100_000


@pytest.mark.parametrize("name", ["batch-csr", "batch2"])
def test_conversion_to_batches(name):
    old, new = tensor_type([None] * 3, "f64", "csf-kij"), tensor_type([None] * 3, "f32", name, 8)
    kernel = kernel_of(f"%a: {old}", [new], f"%r = sparse_tensor.convert %a : {old} to {new}")
    a = matrix((9, 10, 11))  # Only each batch on its own fits 8 bits.
    assert_holds(kernel(a), a)
    with pytest.raises(PassloomError, match="8 bits"):
        kernel(np.ones((1, 2, 256)))


def test_levels_without_positions():
    old, pairs = tensor_type((2, 4), "f64", "csr"), tensor_type((2, 4), "f64", "2:4")
    single = spelled((2, 4), "i : compressed, j : singleton")
    kernel = kernel_of(
        f"%a: {old}",
        [pairs, single, pairs],
        f"""%r0 = sparse_tensor.convert %a : {old} to {pairs}
            %r1 = sparse_tensor.convert %a : {old} to {single}
            %r2 = tensor.empty() : {pairs}""",
    )
    a = np.array([[0, 0, 5.0, 0], [7, 0, 0, 0]])
    for result, expected in zip(kernel(a), [a, a, 0 * a], strict=True):
        assert_holds(result, expected)


def test_a_level_below_interleaved_coordinates():
    of = spelled((4, 5, 6), "i : compressed(nonunique), j : singleton, k : compressed")
    kernel = kernel_of(f"%a: {of}", [of], f"%r = arith.addf %a, %a : {of}")
    assert_holds(kernel(matrix((4, 5, 6))), 2 * matrix((4, 5, 6)))


@pytest.mark.parametrize("soa", ["", ", soa"])
def test_sorting_coo(soa):
    old = spelled((8, 12), f"i : compressed(nonunique, nonordered), j : singleton(nonordered{soa})")
    new = spelled((8, 12), f"i : compressed(nonunique), j : singleton{'(soa)' if soa else ''}")
    body = f"%r = sparse_tensor.reorder_coo heap_sort %a : {old} to {new}"
    a = scipy.sparse.coo_array(([3.0, 2, 1], ([7, 0, 0], [0, 11, 2])), (8, 12))
    result = kernel_of(f"%a: {old}", [new], body)(a)
    assert_holds(result, a.toarray())
    assert result.data.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("literal", "element", "expected"),
    [
        ("[[1, 0], [0, 1]], [(1.0, 2.0), (3.0, 0.0)]", "complex<f64>", [[0, 3], [1 + 2j, 0]]),
        ("[[1, 1]], [4]", "i8", [[0, 0], [0, 4]]),
        ("[[1, 0], [0, 0]], 2.0", "f32", [[2, 0], [2, 0]]),
        ("", "f64", [[0, 0], [0, 0]]),
    ],
)
def test_listed_constants(literal, element, expected):
    dense, of = tensor_type((2, 2), element), tensor_type((2, 2), element, "csc")
    body = f"""%c = arith.constant sparse<{literal}> : {dense}
               %r = sparse_tensor.convert %c : {dense} to {of}"""
    assert_holds(kernel_of("", [of], body)(), expected)


@pytest.mark.parametrize(
    ("name", "by_columns"), [(None, True), ("csr", False), ("csr", True), ("bsr", False)]
)
def test_foreach_carries_values_in_order(name, by_columns):
    of = tensor_type((2, 4), "i64", name)
    order = "{order = affine_map<(i, j) -> (j, i)>}" if by_columns else ""
    kernel = kernel_of(
        f"%a: {of}, %zero: i64, %ten: i64",
        ["i64"],
        f"""%r = sparse_tensor.foreach in %a init(%zero) {order} : {of}, i64 -> i64 do {{
              ^bb0(%i: index, %j: index, %digit: i64, %number: i64):
                %shifted = arith.muli %number, %ten : i64
                %next = arith.addi %shifted, %digit : i64
                sparse_tensor.yield %next : i64
            }}""",
    )
    a = np.array([[1, 0, 2, 0], [3, 4, 0, 5]])
    digits = "".join(map(str, (a.T if by_columns else a).flat))
    assert kernel(a, 0, 10) == int(digits.replace("0", "") if name == "csr" else digits)


def test_branches_pass_sparse_tensors():
    of = tensor_type((3, 3), "f64", "csr")
    kernel = kernel_of(
        f"%c: i1, %i: index, %x: f64, %a: {of}",
        [of],
        f"""  %empty = tensor.empty() : {of}
              cf.cond_br %c, ^fill(%empty : {of}), ^done(%a : {of})
            ^fill(%t: {of}):
              %one = tensor.insert %x into %t[%i, %i] : {of}
              cf.br ^done(%one : {of})
            ^done(%r: {of}):""",
    )
    assert_holds(kernel(True, 1, 7, np.eye(3)), np.diag([0, 7, 0]))
    assert_holds(kernel(False, 1, 7, np.eye(3)), np.eye(3))


def test_an_insertion_never_reaches_an_argument():
    of, fixed = tensor_type(ANY, "f64", "csr"), tensor_type((3, 3), "f64", "csr")
    arguments = "%i: index, %x: f64, %c: i1"
    copied = f"""%t = sparse_tensor.convert %a : {fixed} to {of}
                 %r = tensor.insert %x into %t[%i, %i] : {of}"""
    a = passloom.tensor(scipy.sparse.eye_array(3, format="csr"))
    assert_holds(
        kernel_of(f"%a: {fixed}, {arguments}", [of], copied)(a, 2, 7, True), np.diag([1, 1, 7])
    )
    assert_holds(a, np.eye(3))
    passed = f"""  %e = tensor.empty(%i, %i) : {of}
                   cf.cond_br %c, ^fill(%a : {of}), ^fill(%e : {of})
                 ^fill(%t: {of}):
                   %r = tensor.insert %x into %t[%i, %i] : {of}"""
    with pytest.raises(PassloomError, match="adds entries to"):
        kernel_of(f"%a: {of}, {arguments}", [of], passed)


def test_a_file_is_read_and_written(tmp_path):
    of = tensor_type(ANY, "f32", "csc", 16)
    source, target = tmp_path / "A.mtx", tmp_path / "A.tns"
    source.write_text("%%MatrixMarket matrix coordinate real general\n2 3 2\n1 3 7\n2 1 5\n")
    program = f"""
        func.func private @getTensorFilename(index) -> !llvm.ptr
        func.func @main() {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %source = call @getTensorFilename(%c0) : (index) -> !llvm.ptr
          %target = call @getTensorFilename(%c1) : (index) -> !llvm.ptr
          %m = sparse_tensor.new %source : !llvm.ptr to {of}
          sparse_tensor.out %m, %target : {of}, !llvm.ptr
          return
        }}"""
    environment = os.environ | {"TENSOR0": str(source), "TENSOR1": str(target)}
    subprocess.run(["passloom-run", "-"], input=program, text=True, env=environment, check=True)
    assert target.read_text().splitlines()[1:] == ["2 2", "2 3", "2 1 5", "1 3 7"]


def test_signatures_are_upstreams_and_attributes_move_along():
    types = [tensor_type((4, None), "f32", name, 16) for name in ("batch", "coo-aos", "bsr", "2:4")]
    source = f"func.func private @f({', '.join(types)}, i32 {{llvm.noundef}}) -> {types[0]}"
    ours, theirs = (
        str(passloom.Pipeline(name).run(text))
        for name, text in [
            ("loom-lower-storage", source),
            ("sparse-tensor-codegen", source.replace(" {llvm.noundef}", "")),
        ]
    )
    assert "i32 {llvm.noundef}" in ours
    assert ours.replace(" {llvm.noundef}", "") == theirs


def test_a_program_whose_guards_all_fold_away_links(checker):
    of = tensor_type((4, 8), "f64", "bsr")
    source = f"""
        func.func @f(%a: {of}) -> tensor<f64> {{
          %r = tensor.extract_slice %a[1, 3][1, 1][1, 1] : {of} to tensor<f64>
          return %r : tensor<f64>
        }}"""
    assert checker.check(source, "loom-lower").kind is Kind.SAME


def test_what_upstream_has_partly_lowered_is_finished(checker):
    a, b = tensor_type((4, 8), "f64", "csr"), tensor_type((4, 8), "f64", "csc")
    both, blocks = tensor_type((4, 16), "f64", "csr"), tensor_type((4, 8), "f64", "bsr")
    source = f"""
        func.func @f(%a: {a}, %b: {b}) -> ({both}, {blocks}, {b}) {{
          %joined = sparse_tensor.concatenate %a, %b {{dimension = 1 : index}} : {a}, {b} to {both}
          %c = arith.constant sparse<[[0, 5], [1, 0]], [1.0, 2.0]> : tensor<4x8xf64>
          %blocks = sparse_tensor.convert %c : tensor<4x8xf64> to {blocks}
          %turned = sparse_tensor.convert %a : {a} to {b}
          return %joined, %blocks, %turned : {both}, {blocks}, {b}
        }}"""
    staged = "func.func(stage-sparse-ops),lower-sparse-ops-to-foreach{enable-runtime-library=false}"
    for passes in (staged, f"{staged},sparse-reinterpret-map"):
        partly = str(passloom.Pipeline(passes).run(source))
        assert "reorder_coo" in partly
        verdict = checker.check(partly, "loom-lower{fallback=false}")
        assert (verdict.kind, verdict.ran_natively) == (Kind.SAME, True), verdict


@pytest.mark.parametrize(
    "encoding", ["", ", #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>"]
)
def test_a_slice_that_stays_in_one_place_may_be_longer_than_its_source(encoding):
    of = f"tensor<?xf64{encoding}>"
    kernel = passloom.compile(f"""
        func.func @f(%x: {of}, %count: index, %stride: index) -> {of} {{
          %part = tensor.extract_slice %x[1][%count][%stride] : {of} to {of}
          return %part : {of}
        }}""")
    part = kernel(np.array([1.0, 2]), 3, 0)
    assert (part.toarray() if encoding else part).tolist() == [2, 2, 2]
    for count, stride in (3, 1), (-1, 0):
        with pytest.raises(passloom.PassloomError):
            kernel(np.array([1.0, 2]), count, stride)
