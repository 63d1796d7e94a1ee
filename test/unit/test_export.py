"""Bundles, and the cuSPARSE backend as far as it goes without a GPU."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import passloom
from passloom.cli.run import main
from passloom.devices.processor import cpu_features

EXAMPLES = Path(__file__).parents[2] / "examples"
STORED = Path(__file__).parent / "stored"

needs_linker = pytest.mark.skipif(not shutil.which("ld"), reason="exporting needs binutils' ld")


@needs_linker
@pytest.mark.parametrize("flags", [["--threads", "3"], ["--library", "host"]])
def test_a_bundle_runs_without_mlir(tmp_path, flags):
    assert main([str(EXAMPLES / "spmv.mlir"), *flags, "--export", str(tmp_path / "first")]) == 0
    program = """
import sys
sys.modules["mlir"] = None
import numpy, passloom, pytest, scipy.sparse
passloom.load_kernel("first").export("second")
kernel = passloom.load_kernel("second")
A, x = scipy.sparse.random_array((3000, 2000), density=0.02, format="csr"), numpy.ones(2000)
assert numpy.allclose(kernel(A, x), A @ x) and numpy.allclose(kernel(passloom.tensor(A), x), A @ x)
pytest.raises(passloom.PassloomError, kernel, A, x[1:]).match("%x")
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0


@needs_linker
def test_a_description_of_version_1_opens(tmp_path):
    # After a user's passes, the code takes its arguments as that version lays them out.
    passloom.compile(EXAMPLES / "spmv.mlir", passes={"llvm": "cse"}).export(tmp_path)
    fresh, stored = (
        json.loads(p.read_text()) for p in (tmp_path / "kernel.json", STORED / "spmv-1.json")
    )
    stored |= {name: fresh[name] for name in ("code", "machine", "cpu_features")}
    (tmp_path / "kernel.json").write_text(json.dumps(stored))
    assert passloom.load_kernel(tmp_path)([[1, 2]], [3, 4]).tolist() == [11]

    for change, complaint in [
        ({"version": 3}, "it has version 3"),
        ({"cpu_features": ["abacus"]}, "needs a processor with"),
        ({"code": "gone.so"}, "gone.so"),
    ]:
        (tmp_path / "kernel.json").write_text(json.dumps(stored | change))
        with pytest.raises(passloom.PassloomError, match=complaint):
            passloom.load_kernel(tmp_path)


@pytest.mark.skipif("avx2" not in cpu_features(), reason="the sample is for x86-64-v3")
@pytest.mark.parametrize("sample", ["cpu-1", "cpu-2"])
def test_a_stored_bundle_runs(tmp_path, sample):
    A = scipy.sparse.random_array((3000, 2000), density=0.02, format="csr", rng=0)
    passloom.load_kernel(STORED / sample).export(tmp_path)
    for directory in (STORED / sample, tmp_path):
        np.testing.assert_allclose(passloom.load_kernel(directory)(A, np.ones(2000)), A.sum(axis=1))


@pytest.mark.parametrize("sample", ["cpu-1", "cuda-1"])
@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda code: code[: len(code) // 2], lambda code: code[:-1] + b"?"],
    ids=["empty", "cut", "changed"],
)
def test_damaged_code_is_refused(tmp_path, sample, damage):
    (code,) = shutil.copytree(STORED / sample, tmp_path / "bundle").glob("kernel-*")
    code.write_bytes(damage(code.read_bytes()))
    with pytest.raises(passloom.PassloomError, match=f"{code.name} is damaged"):
        passloom.load_kernel(code.parent)


@needs_linker
def test_a_damaged_signature_is_refused(tmp_path):
    passloom.compile(EXAMPLES / "spmv.mlir").export(tmp_path)
    description = tmp_path / "kernel.json"
    description.write_text(description.read_text().replace('_width": 32', '_width": 16'))
    with pytest.raises(passloom.PassloomError, match=r"kernel\.json is damaged"):
        passloom.load_kernel(tmp_path)


@needs_linker
def test_a_loaded_bundle_does_not_depend_on_its_files(tmp_path):
    kernels = []
    for number in range(3):
        source = f"func.func @f() -> i32 {{ %n = arith.constant {number} : i32 return %n : i32 }}"
        kernels.append(exported(source, tmp_path))
        for code in tmp_path.glob("*.so"):
            os.truncate(code, 0)
    assert [kernel() for kernel in kernels] == [0, 1, 2]


@needs_linker
def test_a_folder_that_cannot_be_written(tmp_path, monkeypatch):
    kernel = passloom.compile(EXAMPLES / "spmv.mlir")
    (tmp_path / "file").touch()
    (tmp_path / "taken" / "kernel.json").mkdir(parents=True)
    for target in ("file", "file/below", "taken"):
        with pytest.raises(passloom.PassloomError, match=f"cannot (create|write) '.*{target}"):
            kernel.export(tmp_path / target)


@needs_linker
def test_nothing_needs_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    source = (EXAMPLES / "spmv.mlir").read_text() + "// Not in the cache."
    passloom.compile(passloom.Pipeline("cse").run(source)).export(tmp_path / "bundle")
    assert passloom.load_kernel(tmp_path / "bundle")([[1, 2]], [3, 4]).tolist() == [11]


@needs_linker
def test_a_kernel_that_prints_is_not_exported(tmp_path):
    kernel = passloom.compile("func.func @f(%x: i32) { vector.print %x : i32 return }")
    with pytest.raises(passloom.PassloomError, match="cannot export a kernel that calls @print"):
        kernel.export(tmp_path)


def exported(source, directory):
    passloom.compile(source).export(directory)
    return passloom.load_kernel(directory)


@needs_linker
@pytest.mark.parametrize("wide", ["f32", "f64"])
def test_a_bundle_rounds_to_bf16(tmp_path, wide):
    source = f"""
    func.func @square(%x: tensor<?x{wide}>) -> tensor<?x{wide}> {{
      %short = arith.truncf %x : tensor<?x{wide}> to tensor<?xbf16>
      %square = arith.mulf %short, %short : tensor<?xbf16>
      %result = arith.extf %square : tensor<?xbf16> to tensor<?x{wide}>
      return %result : tensor<?x{wide}>
    }}"""

    def rounded(numbers):
        """To 8 significant bits, with ties to even."""
        fraction, exponent = np.frexp(numbers)
        return np.ldexp(np.rint(256 * fraction), exponent - 8)

    x = np.array([*range(-1100, 1100), np.inf, np.nan], f"float{wide[1:]}") / 8
    np.testing.assert_array_equal(exported(source, tmp_path)(x), rounded(rounded(x) ** 2))


@needs_linker
def test_a_bundle_copies_a_strided_view(tmp_path):
    source = """
    !whole = memref<9x8xi16>
    !from = memref<?x3xi16, strided<[16, 2], offset: 9>>
    !to = memref<?x3xi16, strided<[8, 3], offset: 16>>
    func.func @copy(%a: !whole, %b: !whole, %rows: index) {
      %from = memref.subview %a[1, 1] [%rows, 3] [2, 2] : !whole to !from
      %to = memref.subview %b[2, 0] [%rows, 3] [1, 3] : !whole to !to
      memref.copy %from, %to : !from to !to
      return
    }"""
    kernel, a = exported(source, tmp_path), np.arange(72, dtype=np.int16).reshape(9, 8)
    for rows in (0, 4):
        b, expected = -a, -a
        expected[2 : 2 + rows, ::3] = a[1 : 1 + 2 * rows : 2, 1:7:2]
        kernel(a, b, rows)
        np.testing.assert_array_equal(b, expected)
