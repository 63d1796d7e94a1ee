"""MLIR text as editors save it, and as older MLIR spelled it."""

import codecs
import re
from pathlib import Path

import pytest

import passloom
from passloom.cli.opt import main as opt

SPMV = (Path(__file__).parents[2] / "examples" / "spmv.mlir").read_text()
WAYS_TO_SAVE = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "latin-1": lambda text: f"{text}// caf\xe9".encode("latin-1"),
}


def parse(source):
    return passloom.Pipeline("cse").run(source)


def complaint(source):
    with pytest.raises(passloom.CompileError) as raised:
        parse(source)
    return str(raised.value)


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_how_it_is_saved_changes_nothing(tmp_path, way):
    path = tmp_path / "kernel.mlir"
    path.write_bytes(WAYS_TO_SAVE[way](SPMV))
    assert str(parse(path)) == str(parse(SPMV))
    path.write_bytes(WAYS_TO_SAVE[way]("// A comment.\n\n  nonsense\n"))
    assert re.search(r"kernel.mlir:3:3: error: .*\n  nonsense\n  \^", complaint(path))


def test_a_string_with_a_mark_and_crlf_compiles():
    kernel = passloom.compile("\ufeff" + SPMV.replace("\n", "\r\n"))
    assert kernel([[1.0, 2.0]], [3, 4]).tolist() == [11]


def test_expected_diagnostics_in_split_windows_text(tmp_path):
    text = "// expected-error@+1 {{is unknown}}\nfirst\n// -----\n// expected-error@+1 {{'b'}}\nb\n"
    (tmp_path / "a.mlir").write_bytes(WAYS_TO_SAVE["bom-crlf"](text))
    assert opt([str(tmp_path / "a.mlir"), "--split-input-file", "--verify-diagnostics"]) == 0


@pytest.mark.parametrize(
    ("old", "today"),
    [
        (
            'dimLevelType = [ "dense", "compressed" ]',
            "map = (d0, d1) -> (d0 : dense, d1 : compressed)",
        ),
        (
            '\n dimLevelType = ["dense", "compressed"],\n'
            " dimOrdering = affine_map<(i, j) -> (j, i)>,\n"
            " pointerBitWidth = 32,\n indexBitWidth = 16\n",
            "map = (i, j) -> (j : dense, i : compressed), posWidth = 32, crdWidth = 16",
        ),
        (
            'lvlTypes = ["compressed-nu-no", "singleton_no"], posWidth = 8',
            "map = (d0, d1) -> (d0 : compressed(nonunique, nonordered), "
            "d1 : singleton(nonordered)), posWidth = 8",
        ),
    ],
)
def test_an_old_encoding_is_respelled_so_that_it_parses(old, today):
    source = "func.func private @f(tensor<4x4xf32, #sparse_tensor.encoding<{{ {} }}>>)"
    assert complaint(source.format(old)).endswith(f"part of a map: {today}")
    parse(source.format(today))


@pytest.mark.parametrize(
    ("source", "today"),
    [
        ("spv.module Logical GLSL450 {}", "it is spirv.module"),
        ('"spv.Return"() : () -> ()', "it is spirv.Return"),
        ("%0 = spv.GLSL.Exp %x : f32", "it is spirv.GL.Exp"),
        ("%0 = spv.CooperativeMatrixLoadNV %p", "it is spirv.KHR.CooperativeMatrixLoad"),
        ("func.func private @f(!spv.ptr<f32, Function>)", "it is !spirv.ptr"),
        ("func.func private @f(!spv.coopmatrix<8x8xf32, Subgroup>)", "it is !spirv.coopmatrix<"),
        ("module attributes {a = #spv.vce<v1.0, [], []>} {}", "it is #spirv.vce"),
        ("func.func private @f(!gpu.sparse.env_handle)", "there is no environment handle"),
        ("%e, %t = gpu.create_sparse_env async []", "there is no environment handle"),
        ("func.func private @f(!gpu.sparse.dnvec_handle)", "it is !gpu.sparse.dntensor_handle"),
        ("%0 = linalg.init_tensor [2] : tensor<2xf32>", "it is tensor.empty"),
        ("%0 = arith.minf %a, %a : f32", "it is arith.minimumf"),
        ("func @f() { return }", "it is func.func"),
        (
            "#a = #sparse_tensor.encoding<{ map = (i) -> (i : compressed), indexBitWidth = 8 }>",
            "it is crdWidth",
        ),
    ],
)
def test_old_syntax_gets_todays_spelling(tmp_path, capfd, source, today):
    assert f"is from an older MLIR; today {today}" in complaint(source)
    (tmp_path / "old.mlir").write_text(source)
    assert opt([str(tmp_path / "old.mlir")]) == 1
    assert f"today {today}" in capfd.readouterr().err


@pytest.mark.parametrize(
    "source", ["nonsense // spv.module", "func.func @f(%spv.x: oops)", "%0 = arith.maxfoo"]
)
def test_other_errors_get_no_hint(source):
    assert "older MLIR" not in complaint(source)


def test_a_file_name_in_a_string_is_told_from_text():
    with pytest.raises(passloom.PassloomError, match=re.escape("pass Path('my kernels/a.mlir')")):
        parse("my kernels/a.mlir")
    assert str(parse("module {} // From a.mlir")) == str(parse("// From a.mlir"))
