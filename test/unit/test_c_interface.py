"""Programs in C call bundles, under AddressSanitizer where it works."""

import ctypes
import itertools
import os
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.devices.processor import cpu_features
from passloom.storage.conversion import stored_as
from passloom_plugin.formats.layout import layout_of
from support.c_callers import build, equals, literal, run
from support.formats import FORMATS, random_array, rank_of, tensor_type

ROOT = Path(__file__).parents[2]
SPMV = ROOT / "examples" / "spmv.mlir"

pytestmark = pytest.mark.skipif(
    not (shutil.which("gcc") and shutil.which("ld")), reason="needs gcc and binutils' ld"
)

SMALL_SPMV = """
  passloom_spmv_arg_A A = {
      {2, 3}, (int32_t[]){0, 2, 3}, 3, (int32_t[]){0, 2, 1}, 3, (double[]){1, 2, 3}, 3};
  passloom_spmv_arg_x x = {(double[]){10, 20, 30}, {3}};
  passloom_spmv_results y;
"""


def call(directory, source, body, before=""):
    passloom.compile(source).export(directory)
    return run(build(directory, body, before))


def csr(A):
    buffers = (f"{literal(each)}, {len(each)}" for each in (A.indptr, A.indices, A.data))
    return f"{{{{{A.shape[0]}, {A.shape[1]}}}, {', '.join(buffers)}}}"


def test_the_example_of_the_docs(tmp_path):
    page = (ROOT / "docs" / "bundles.md").read_text()
    assert re.search(r"```c\n(.*?)```", page, re.S)[1] in (ROOT / "examples/spmv.c").read_text()
    _, *commands = re.search(r"```text\n(.*?)```", page, re.S)[1].splitlines()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    passloom.compile(SPMV).export(tmp_path / "build" / "spmv")
    assert run("bash", "-ec", "\n".join([f"cd '{tmp_path}'", *commands])) == ["70 60"]


def test_an_x_that_is_too_short_is_refused(tmp_path):
    (error,) = call(tmp_path, SPMV, SMALL_SPMV + "x.sizes[0] = 2; REFUSED(spmv, &A, &x, &y);")
    assert "%x" in error and re.search(r"is 2\b", error) and re.search(r"is 3\b", error)


def test_the_library_does_not_export_the_functions_own_name(tmp_path):
    passloom.compile("func.func @solve(%x: f64) -> f64 { return %x : f64 }").export(tmp_path)
    library = ctypes.CDLL(str(tmp_path / "libpassloom_solve.so"))
    assert hasattr(library, "passloom_solve_call") and not hasattr(library, "solve")


def test_bad_arguments_are_refused(tmp_path):
    matrix, vector = "argument 0 (%A): ", "argument 1 (%x): "
    cases = {
        "a = NULL": matrix + "it is null",
        "out = NULL": "results is null",
        "x.data = NULL": vector + "data is null",
        "x.data = (double *)((char *)x.data + 1)": vector + "data is not aligned",
        "x.sizes[0] = -3": vector + "sizes[0] is -3, but must be 0 or more",
        "x.sizes[0] = INT64_MAX": vector + "data would be larger than any memory",
        "A.positions1 = NULL": matrix + "positions1 is null",
        "A.sizes[0] = 5": matrix + "positions1_length is 3, but the tensor needs 6",
        "A.coordinates1_length = 2": matrix + "coordinates1_length is 2, but the tensor needs 3",
        "A.values_length = 0": matrix + "values_length is 0, but the tensor needs 3",
        "A.values_length = -1": matrix + "values_length is -1, but must be 0 or more",
        "A.positions1 = (int32_t[]){1, 3, 4}": matrix + "positions1 starts at 1, not at 0",
    }
    body = "".join(
        f"""{{ {SMALL_SPMV}
          passloom_spmv_arg_A *a = &A;
          passloom_spmv_results *out = memset(&y, 0xFF, sizeof y);
          {damage};
          REFUSED(spmv, a, &x, out);
          passloom_spmv_free(out); }}"""
        for damage in cases
    )
    body += f"""{SMALL_SPMV}
      CHECK(!passloom_spmv_call(&A, &x, &y) && !*passloom_spmv_error());
      passloom_spmv_free(&y);
      passloom_spmv_free(&y);
      A = (passloom_spmv_arg_A){{.positions1 = (int32_t[]){{0}}, .positions1_length = 1}};
      CHECK(!passloom_spmv_call(&A, &(passloom_spmv_arg_x){{0}}, &y) && !y.result0.sizes[0]);
      passloom_spmv_free(&y);"""
    assert call(tmp_path, SPMV, body) == list(cases.values())


def test_threads_and_forks(tmp_path):
    A = scipy.sparse.random_array((2000, 500), density=0.1, format="csr", rng=0)
    A.data, x = np.ceil(8 * A.data), np.arange(500.0)
    before = f"""
    static const passloom_spmv_arg_A A = {csr(A)};
    static const double *x = {literal(x)}, *expected = {literal(A @ x)};

    static void *multiply(void *own) {{
      for (int round = 0; round < 50; round++) {{
        passloom_spmv_results y;
        CHECK(!passloom_spmv_call(&A, &(passloom_spmv_arg_x){{x, {{500}}}}, &y));
        CHECK(y.result0.sizes[0] == 2000 && !memcmp(y.result0.data, expected, 2000 * 8));
        passloom_spmv_free(&y);
        CHECK(passloom_spmv_call(&A, &(passloom_spmv_arg_x){{x, {{-atoi(own)}}}}, &y));
        sched_yield();
        CHECK(strstr(passloom_spmv_error(), own));
      }}
      return NULL;
    }}

    static void print_threads(void) {{
      char line[200];
      FILE *status = fopen("/proc/self/status", "r");
      while (fgets(line, sizeof line, status))
        if (!strncmp(line, "Threads:", 8)) printf("%d\\n", atoi(line + 8));
      fclose(status);
      fflush(stdout);
    }}"""
    body = """
      pthread_t threads[3];
      char *numbers[] = {"71", "72", "73"};
      for (int n = 0; n < 3; n++) CHECK(!pthread_create(threads + n, NULL, multiply, numbers[n]));
      for (int n = 0; n < 3; n++) pthread_join(threads[n], NULL);
      CHECK(!*passloom_spmv_error());
      usleep(100000);
      if (!fork()) multiply("74"), print_threads(), _exit(0);
      int status;
      CHECK(wait(&status) > 0 && !status);"""
    passloom.compile(SPMV, threads=3).export(tmp_path)
    program = build(tmp_path, body, before)
    counts = [run(program, OMP_NUM_THREADS=asked)[0] for asked in ("1", "2,8", "16", "")]
    assert counts == ["1", "2", "3", str(min(3, len(os.sched_getaffinity(0))))]


def test_scalars(tmp_path):
    scalars = [
        ("i1", "bool", "true"),
        ("f64", "double", "-0.1"),
        ("i8", "int8_t", "-128"),
        ("f16", "uint16_t", "0x3C00"),
        ("complex<f32>", "float complex", "1.5 - 2 * I"),
        ("ui8", "uint8_t", "255"),
        ("complex<f64>", "double complex", "0.1 + 3 * I"),
        ("i16", "int16_t", "-300"),
        ("f32", "float", "0.1f"),
        ("i1", "bool", "false"),
        ("i32", "int32_t", "INT32_MIN"),
        ("index", "int64_t", "-5"),
        ("ui64", "uint64_t", "UINT64_MAX"),
        ("i8", "int8_t", "7"),
    ]
    types, numbers = ", ".join(each[0] for each in scalars), range(len(scalars))
    source = f"""
    func.func @same({", ".join(f"%{n}: {scalars[n][0]}" for n in numbers)}) -> ({types}) {{
      return {", ".join(f"%{n}" for n in numbers)} : {types}
    }}"""
    given = ", ".join("&" * ("complex" in scalars[n][0]) + f"a{n}" for n in numbers)
    body = "".join(f"{of} a{n} = {value};\n" for n, (_, of, value) in enumerate(scalars))
    body += f"passloom_same_results r; CHECK(!passloom_same_call({given}, &r));\n"
    body += "".join(f"CHECK(r.result{n} == a{n});\n" for n in numbers)
    assert call(tmp_path, source, body + 'passloom_same_free(&r); puts("same");') == ["same"]


def test_results_have_memory_of_their_own(tmp_path):
    source = """
    !m = tensor<?x3xf32>
    !view = memref<2xi16, strided<[?], offset: ?>>
    func.func @many(%m: !m, %one: tensor<i8>, %view: !view)
        -> (i8, !m, !m, !m, tensor<2xi32>, tensor<i8>, !view) {
      %twice = arith.addf %m, %m : !m
      %table = arith.constant dense<[4, 5]> : tensor<2xi32>
      %byte = tensor.extract %one[] : tensor<i8>
      return %byte, %m, %twice, %twice, %table, %one, %view
          : i8, !m, !m, !m, tensor<2xi32>, tensor<i8>, !view
    }"""
    m = np.arange(1, 7, dtype=np.float32)
    body = f"""
      for (int round = 0; round < 2; round++) {{
        float *m = {literal(m)};
        int8_t one = 9;
        int16_t shorts[] = {{1, 2, 3, 4}};
        passloom_many_arg_m matrix = {{m, {{2, 3}}}};
        passloom_many_arg_view view = {{shorts + 3, {{2}}, {{-2}}}};
        passloom_many_results r;
        CHECK(!passloom_many_call(&matrix, &(passloom_many_arg_one){{&one}}, &view, &r));
        m[0] = one = shorts[3] = r.result2.data[0] = 0;
        CHECK(r.result0 == 9 && *r.result5.data == 9);
        CHECK(r.result1.sizes[0] == 2 && r.result1.sizes[1] == 3);
        {equals("r.result1.data", m)} {equals("r.result3.data", 2 * m)}
        CHECK(r.result4.data[0]++ == 4 && r.result4.data[1] == 5);
        CHECK(r.result6.data[0] == 4 && r.result6.data[r.result6.strides[0]] == 2);
        passloom_many_free(&r);
        matrix.sizes[1] = 2;
        if (round) REFUSED(many, &matrix, NULL, &view, &r);
      }}"""
    assert call(tmp_path, source, body) == ["argument 0 (%m): sizes[1] is 2, but must be 3"]


@pytest.mark.parametrize(("name", "width"), [*zip(FORMATS, itertools.cycle([32, 0, 16, 8, 64]))])
def test_sparse_formats(tmp_path, name, width):
    """The result of one call is the argument of the next, which gives the dense form."""
    rank = rank_of(name)
    shape, of = (4, 8, 2, 3)[:rank], tensor_type([None] * rank, "f64", name, width)
    dense = tensor_type([None] * rank, "f64")
    kernel = passloom.compile(f"""
    func.func @f(%A: {of}) -> ({of}, {dense}) {{
      %dense = sparse_tensor.convert %A : {of} to {dense}
      return %A, %dense : {of}, {dense}
    }}""")
    kernel.export(tmp_path)
    array = random_array(np.random.default_rng(0), shape, name=name)
    encoding = kernel.signature.parameters[0].type.encoding
    stored = stored_as(passloom.tensor(array), encoding, array.dtype)._buffers
    fields = layout_of(encoding).fields
    names = [f"{each.kind.value}{each.levels.start}" for each in fields[:-1]] + ["values"]
    body = f"passloom_f_arg_A A = {{.sizes = {{{str(list(shape))[1:-1]}}}}}, B;"
    body += "passloom_f_results r, again;"
    for field, buffer in zip(names, stored, strict=True):
        body += f"A.{field} = (void *){literal(buffer)}; A.{field}_length = {buffer.shape[-1]};\n"
    for field in names:
        body += f"B = A; B.{field}_length--; REFUSED(f, &B, &r);\n"
    body += f"""
      CHECK(!passloom_f_call(&A, &r) && r.result0.values != A.values);
      memcpy(&B, &r.result0, sizeof B);
      CHECK(!passloom_f_call(&B, &again));
      {equals("again.result1.sizes", shape)} {equals("again.result1.data", array)}
      passloom_f_free(&r);
      passloom_f_free(&again);"""
    errors = run(build(tmp_path, body))
    assert len(errors) == len(names)
    assert all("_length is" in error for error in errors)


def test_a_sparse_product_and_two_more_bundles_in_one_program(tmp_path):
    A = scipy.sparse.csr_array(random_array(np.random.default_rng(1), (9, 9), name="csr"))
    A.data = abs(A.data)
    product = (A @ A).sorted_indices()
    blocks = tensor_type([None, None], "f64", "bsr", 32)
    passloom.compile(ROOT / "examples/sparse_results.mlir", "spgemm").export(tmp_path / "first")
    passloom.compile(SPMV).export(tmp_path / "second")
    counting = f"""
    func.func @count(%A: {blocks}) -> index {{
      %n = sparse_tensor.number_of_entries %A : {blocks}
      return %n : index
    }}"""
    body = f"""
      passloom_spgemm_results r;
      CHECK(!passloom_spgemm_call(
          (&(passloom_spgemm_arg_A){csr(A)}), (&(passloom_spgemm_arg_B){csr(A)}), &r));
      CHECK(r.result0.positions1_length == 10 && r.result0.values_length == {product.nnz});
      {equals("r.result0.positions1", product.indptr)} {equals("r.result0.values", product.data)}
      {equals("r.result0.coordinates1", product.indices)}
      passloom_spgemm_free(&r);
      {SMALL_SPMV}
      CHECK(!passloom_spmv_call(&A, &x, &y) && y.result0.data[1] == 60);
      passloom_spmv_free(&y);
      passloom_count_arg_A roomy = {{
          {{2, 4}}, (int32_t[]){{0, 1, 9}}, 3, (int32_t[]){{0, 9}}, 2, (double[20]){{0}}, 20}};
      passloom_count_results count;
      CHECK(!passloom_count_call(&roomy, &count) && count.result0 == 8);
      roomy.sizes[1] = 6;
      REFUSED(count, &roomy, &count);
      CHECK(!*passloom_spmv_error());"""
    passloom.compile(counting).export(tmp_path / "third")
    assert run(build(tmp_path, body)) == [
        "argument 0 (%A): sizes[1] is 6, which the block size 4 does not divide"
    ]


def test_overlaps_are_those_that_numpy_finds(tmp_path):
    source = """
    !view = memref<2x2xf64, strided<[?, ?], offset: ?>>
    func.func @exp(%from: !view, %to: !view) {
      linalg.exp ins(%from : !view) outs(%to : !view)
      return
    }"""
    whole = np.arange(24.0).reshape(4, 6) / 8
    rows = [slice(0, 2), slice(1, 3), slice(2, 4), slice(3, 1, -1)]
    columns = [slice(0, 2), slice(1, 3), slice(4, 6), slice(3, 1, -1)]
    views = [whole[each] for each in itertools.product(rows, columns)]
    views.append(whole[:2, :2].T)

    def struct(view, name):
        offset, strides = (view.ctypes.data - whole.ctypes.data) // 8, np.array(view.strides) // 8
        fields = f"whole + {offset}, {{2, 2}}, {{{strides[0]}, {strides[1]}}}"
        return f"&(passloom_exp_arg_{name}){{{fields}}}"

    pairs = [*itertools.product(views, repeat=2), (whole[:2, 0:4:2], whole[:2, 1:4:2])]
    body = f"double *whole = {literal(whole)};"
    body += f"passloom_exp_call({struct(views[0], 'from')}, {struct(views[2], 'to')});"
    body += 'printf("%.17g\\n", whole[11]);'
    for a, b in pairs:
        body += f"passloom_exp_call({struct(a, 'from')}, {struct(b, 'to')});"
        body += "puts(passloom_exp_error());\n"
    element, *errors = call(tmp_path, source, body)
    assert float(element) == pytest.approx(np.exp(whole[1, 1]))
    message = "argument 1 (%to): it overlaps argument 0 (%from): pass a copy of one"
    assert errors == [message * (a is not b and np.shares_memory(a, b)) for a, b in pairs]


def test_a_memref_with_a_static_layout_beside_a_tensor(tmp_path):
    source = """
    !column = memref<?xi32, strided<[3], offset: 5>>
    func.func @put(%x: tensor<2xi32>, %column: !column) {
      %one = arith.constant 1 : index
      %element = tensor.extract %x[%one] : tensor<2xi32>
      memref.store %element, %column[%one] : !column
      return
    }"""
    body = """
      int32_t all[] = {0, 7, 8, 0, 0, 0};
      passloom_put_arg_x x = {all + 1, {2}};
      passloom_put_arg_column column = {all, {2}, {3}};
      CHECK(!passloom_put_call(&x, &column) && all[3] == 8);
      x.data++;
      REFUSED(put, &x, &column);
      column.strides[0] = 1;
      REFUSED(put, &x, &column);"""
    assert call(tmp_path, source, body) == [
        "argument 1 (%column): it overlaps argument 0 (%x): pass a copy of one",
        "argument 1 (%column): strides[0] is 1, but must be 3",
    ]


def test_failures_read_as_in_python(tmp_path):
    source = """
    func.func @pick(%n: index, %i: index, %holds: i1) -> (tensor<?xf64>, f64) {
      %one = arith.constant 1.0 : f64
      %ones = tensor.splat %one[%n] : tensor<?xf64>
      cf.assert %holds, "100%s {sure} \\22\\C3\\A9\\22"
      %more = tensor.insert %one into %ones[%i] : tensor<?xf64>
      return %more, %one : tensor<?xf64>, f64
    }"""
    body = """
      passloom_pick_results r;
      REFUSED(pick, 3, 7, true, &r);
      REFUSED(pick, 3, 0, false, &r);
      for (int shift = 55; shift < 63; shift += 7) {
        CHECK(passloom_pick_call((int64_t)1 << shift, 0, true, &r) == ENOMEM);
        puts(passloom_pick_error());
      }"""
    kernel, expected = passloom.compile(source), []
    for arguments in ((3, 7, True), (3, 0, False)):
        with pytest.raises(passloom.PassloomError) as raised:
            kernel(*arguments)
        expected.append(str(raised.value))
    kernel.export(tmp_path)
    *errors, large, larger = run(build(tmp_path, body), ASAN_OPTIONS="allocator_may_return_null=1")
    assert errors == expected
    assert 0 <= int(re.fullmatch(r"cannot allocate (\d+) bytes", large)[1]) - 2**58 <= 64
    assert larger == "cannot allocate more than 2**63 bytes"


@pytest.mark.parametrize(
    ("function", "name", "arguments"),
    [
        ("main", "main", []),
        ("free", "free", ["int", "class", "errno", "I", "results", "0"]),
        ('"a.b */ \\C3\\A9\\0A"', "a_b", ["x.y", "x_y", "$"]),
    ],
)
def test_any_names(tmp_path, function, name, arguments):
    parameters = ", ".join(f"%{each}: i32" for each in arguments)
    source = f"func.func @{function}({parameters}) {{ return }}"
    body = f'printf("%d\\n", passloom_{name}_call({", ".join(["1"] * len(arguments))}));'
    assert call(tmp_path, source, body) == ["0"]


def test_exporting_again(tmp_path):
    def export(number, of="i32"):
        body = f"%n = arith.constant {number} : {of} return %n : {of}"
        passloom.compile(f"func.func @f() -> {of} {{ {body} }}").export(tmp_path / "first")
        loaded = passloom.load_kernel(tmp_path / "first")
        pickle.loads(pickle.dumps(loaded)).export(tmp_path / "second")

    export(1)
    body = 'passloom_f_results r; passloom_f_call(&r); printf("%d\\n", r.result0);'
    program = build(tmp_path / "second", body)
    assert run(program) == ["1"]
    export(2)
    assert run(program) == ["2"]
    export(3, "i64")
    assert b"undefined symbol" in subprocess.run(program, capture_output=True).stderr

    result, library = ctypes.c_int64(), ctypes.CDLL(tmp_path / "second" / "libpassloom_f.so")
    assert library.passloom_f_call(ctypes.byref(result)) == 0 and result.value == 3


@pytest.mark.parametrize("reason", ["needs Python", "an older passloom"])
def test_a_bundle_that_c_cannot_call_says_so(tmp_path, reason):
    if reason == "needs Python":
        kernel = passloom.compile(SPMV, library="host")
    elif "avx2" in cpu_features():
        kernel = passloom.load_kernel(Path(__file__).parent / "stored" / "cpu-1")
    else:
        pytest.skip("the sample is for x86-64-v3")
    passloom.compile(SPMV).export(tmp_path)
    kernel.export(tmp_path)
    done = subprocess.run(["gcc", "-E", tmp_path / "passloom_spmv.h"], capture_output=True)
    assert done.returncode and reason in done.stderr.decode()
    assert not list(tmp_path.glob("lib*"))
