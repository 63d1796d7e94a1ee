"""The disk cache: what a second process finds there, and what only costs a compile."""

import os
import resource
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import passloom
import passloom_plugin
from passloom.compiler import cache

SPMV = Path(__file__).parents[2] / "examples" / "spmv.mlir"

pytestmark = pytest.mark.skipif(not shutil.which("ld"), reason="the cache needs the linker")

PRELUDE = f"""
import sys
from pathlib import Path
import numpy as np, scipy.sparse, passloom
A = scipy.sparse.random_array((3000, 3000), density=0.02, format="csr", rng=0)
x = np.linspace(0, 1, 3000)
SPMV = Path({str(SPMV)!r})
"""
# No child means that no compile took place, as this process has not imported MLIR.
EPILOGUE = """
print("miss" if {"mlir", "passloom.workers"} & sys.modules.keys() else "hit")
"""
EINSUM = "assert np.allclose(passloom.einsum('ij,j->i', A, x), A @ x)"
COMPILE = "assert np.allclose(passloom.compile(SPMV, threads=2)(A, x), A @ x)"


def start(folder, code, preexec_fn=None, **environment):
    environment = os.environ | {"PASSLOOM_CACHE_DIR": folder} | environment
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + code + EPILOGUE],
        env={name: str(value) for name, value in environment.items() if value is not None},
        capture_output=True,
        text=True,
        preexec_fn=preexec_fn,
    )
    assert done.returncode == 0, done.stderr
    return done


def outcome(*arguments, **environment):
    return start(*arguments, **environment).stdout.split()[-1]


def entries(folder):
    return sorted(folder.glob("kernels/*"))


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm") / "cache"
    assert outcome(folder, f"{EINSUM}\n{COMPILE}") == "miss"
    return folder


@pytest.fixture
def folder(warm, tmp_path):
    return shutil.copytree(warm, tmp_path / "cache")


def test_a_second_process_imports_no_mlir(folder):
    renamed = "assert np.allclose(passloom.einsum('zb, b', A[:9], x), A[:9] @ x)"
    as_text = COMPILE.replace("SPMV", "SPMV.read_text()")
    assert outcome(folder, "\n".join([EINSUM, COMPILE, renamed, as_text])) == "hit"


def test_a_traced_function_is_found_again_at_another_size(folder):
    traced = "assert np.allclose(passloom.jit(lambda A, x: A @ x / len(x))(B, y), B @ y / len(y))"
    assert outcome(folder, f"B, y = A, x\n{traced}") == "miss"
    assert outcome(folder, f"B, y = A[:9, :70], x[:70]\n{traced}") == "hit"


def test_the_folder_is_private(warm):
    assert [stat.S_IMODE(each.stat().st_mode) for each in (warm, warm / "kernels")] == [0o700] * 2


def test_a_cached_kernel_does_all_that_a_fresh_one_does(folder):
    code = f"""
import pickle, pytest
kernel = passloom.compile(SPMV, threads=2)
with pytest.raises(passloom.PassloomError, match="is 5, but must equal"):
    kernel(A, x[:5])
assert kernel._machine.quick_check and pickle.loads(pickle.dumps(kernel)) is kernel
assert "mlir" not in sys.modules
assert "scf.for" in kernel.ir("loops")
kernel.export({str(folder / "bundle")!r})
assert np.allclose(passloom.load_kernel({str(folder / "bundle")!r})(A, x), A @ x)"""
    start(folder, code)


@pytest.mark.parametrize(
    "code",
    [
        COMPILE.replace("threads=2", "threads=3"),
        COMPILE.replace("threads=2", "threads=2, reassociate=False"),
        COMPILE.replace("threads=2", "threads=2, library='host'"),
        "passloom.compile(SPMV.read_text().replace('0.0', '1.0'), threads=2)",
        "assert np.allclose(passloom.einsum('ij,i->j', A, x), x @ A)",
        "assert passloom.einsum('ij,j->i', A.astype('f'), x.astype('f')).dtype == 'f'",
        "passloom.compile(SPMV.with_name('tiled_matmul.mlir'), target='cuda').ptx.index('wmma')",
        "passloom.compile('func.func @f(%x: f64) { vector.print %x : f64 return }')(1.5)",
    ],
)
def test_another_request_has_an_entry_of_its_own(folder, code):
    assert [outcome(folder, code) for _ in range(2)] == ["miss", "hit"]


def test_mlir_can_be_imported_after_a_kernel_that_needs_its_runner(folder):
    code = """
passloom.compile("func.func @f(%x: f64) { vector.print %x : f64 return }")(1.5)
print("mlir" in sys.modules)
assert passloom.einsum("ij->", A, threads=THREADS) > 0"""
    for number in range(2):  # The second finds the first kernel on the disk.
        printed = start(folder, code.replace("THREADS", str(number + 1))).stdout
        assert printed.split() == ["1.5", "False", "miss"]


def test_remarks_and_faults_name_the_source_at_hand(folder, tmp_path):
    source = """func.func @f(%x: tensor<?xf64>, %i: index) -> f64 {
        %a = tensor.extract %x[%i] : tensor<?xf64>
        return %a : f64 }"""
    for name, subscripts, expected in [("a{0}", "ij,ji->", "miss"), ("b", "pq,qp->", "hit")]:
        (tmp_path / name).write_text(source)
        done = start(
            folder,
            f"""
passloom.einsum({subscripts!r}, A, A)
try:
    passloom.compile(Path({str(tmp_path / name)!r}))(x, 3000)
except passloom.PassloomError as error:
    print(error)""",
        )
        assert done.stdout.startswith(f"{tmp_path / name}:2:") and expected in done.stdout
        assert done.stderr.count(f"<{subscripts}>:1:1: remark: einsum: operand") == 1


def test_other_code_of_passloom_has_other_entries(folder, tmp_path):
    for package in passloom, passloom_plugin:
        shutil.copytree(Path(package.__file__).parent, tmp_path / "copy" / package.__name__)
    assert outcome(folder, EINSUM, PYTHONPATH=tmp_path / "copy") == "hit"
    with (tmp_path / "copy/passloom_plugin/schedule/cpu/pool.mlir").open("a") as file:
        file.write("// Changed.\n")
    assert outcome(folder, EINSUM, PYTHONPATH=tmp_path / "copy") == "miss"


@pytest.mark.parametrize("part", ["_processor", "_mlir_files"])
def test_another_machine_has_other_entries(part, monkeypatch):
    assert list(getattr(cache, part)())
    here = cache._environment.__wrapped__()
    monkeypatch.setattr(cache, part, lambda: ["other"])
    assert cache._environment.__wrapped__() != here


def test_a_kernel_with_passes_stays_off_the_disk(folder):
    before = entries(folder)
    assert (
        outcome(folder, COMPILE.replace("threads=2", "threads=2, passes={'loops': 'cse'}"))
        == "miss"
    )
    assert entries(folder) == before


def test_the_default_folder_and_none(tmp_path):
    assert outcome("", EINSUM, XDG_CACHE_HOME=tmp_path) == "miss"
    assert not list(tmp_path.iterdir())
    assert outcome(None, EINSUM, XDG_CACHE_HOME=tmp_path) == "miss"
    assert entries(tmp_path / "passloom")


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "swapped"])
def test_a_damaged_entry_is_replaced(folder, damage):
    contents = [path.read_bytes() for path in entries(folder)]
    for path, content, other in zip(
        entries(folder), contents, contents[1:] + contents, strict=False
    ):
        flipped = content[:-999] + bytes([content[-999] ^ 1]) + content[-998:]
        damaged = {"empty": b"", "cut": content[:-9], "flipped": flipped, "swapped": other}
        path.write_bytes(damaged[damage])
    assert [outcome(folder, EINSUM) for _ in range(2)] == ["miss", "hit"]


def test_a_folder_that_others_may_write_is_not_trusted(folder):
    (folder / "kernels").chmod(0o777)
    assert outcome(folder, EINSUM) == "miss"


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    assert outcome(tmp_path / "file" / "below", f"{EINSUM}\n{COMPILE}") == "miss"


def test_a_full_disk(tmp_path):
    def forbid_writing():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    code = f"{EINSUM}\n{COMPILE}"
    assert outcome(tmp_path, code, forbid_writing, PYTHONDONTWRITEBYTECODE=1) == "miss"
    assert not entries(tmp_path)


def test_without_a_linker(folder, tmp_path):
    assert outcome(tmp_path / "new", f"{EINSUM}\n{COMPILE}", PATH=tmp_path) == "miss"
    assert not entries(tmp_path / "new")
    assert outcome(folder, EINSUM, PATH=tmp_path) == "hit"
    assert outcome(folder, COMPILE.replace("=2", "=4"), PATH=tmp_path) == "miss"


def test_concurrent_writers(tmp_path):
    with ThreadPoolExecutor(3) as threads:
        assert "miss" in list(threads.map(outcome, [tmp_path] * 3, [EINSUM] * 3))
    assert len(entries(tmp_path)) == 2 and outcome(tmp_path, EINSUM) == "hit"


def test_the_entries_used_longest_ago_go_first(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSLOOM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 10_000)
    made = []

    def get(key):
        for path in entries(tmp_path):  # The clock may not tick between two uses.
            os.utime(path, ns=(0, path.stat().st_mtime_ns - 10**9))
        cache.cached(key, lambda: made.append(key) or bytes(1000), bool)

    get("often")
    (tmp_path / "kernels" / "notes.txt").write_text("not an entry")
    for number in range(30):
        get(str(number))
        get("often")
    assert made.count("often") == 1 and (tmp_path / "kernels" / "notes.txt").exists()
    assert 8000 < sum(path.stat().st_size for path in entries(tmp_path)) <= 10_020


def test_kernels_hold_no_descriptor_and_unload():
    def counts():
        mapped = Path("/proc/self/maps").read_text().count("memfd:passloom")
        return len(list(Path("/proc/self/fd").iterdir())), mapped

    from passloom.runtime.shared_library import SharedLibrary

    content = passloom.compile(SPMV)._origin.build.code.library
    before = counts()
    libraries = [SharedLibrary(content) for _ in range(50)]
    assert len({each.address("_mlir_loom_addresses") for each in libraries}) == 50
    assert counts()[0] == before[0] and counts()[1] > before[1]
    del libraries
    assert counts() == before
