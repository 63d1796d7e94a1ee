"""The part of `scripts/gpu-check` that checks generated kernels, and data that stays on the GPU."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import passloom
from benchmarks import gpu_libraries, matrices
from benchmarks.measure import EXAMPLES
from support.gpu_formulas import FORMULAS, Formula, sizes_for

_EXAMPLES = ("spmv", "spmm", "spgemm", "conjugate_gradient")
_IN_ORDER = Formula("ij,i->j", "csr")


@dataclass(frozen=True)
class Scale:
    formulas: Sequence[Formula] = tuple(FORMULAS)
    rows: int = 300
    columns: int = 2000
    """Enough that several subgroups share the hub row."""
    side: int = 30
    """Of the grid that is solved for."""


def build(directory: Path, scale: Scale) -> None:
    for formula in scale.formulas:
        passloom.compile(formula.source, target="cuda").export(directory / str(formula))
    for name in _EXAMPLES:
        passloom.compile(EXAMPLES / f"{name}.mlir", target="cuda").export(directory / name)
    in_order = passloom.compile(_IN_ORDER.source, target="cuda", reassociate=False)
    in_order.export(directory / "in-order")


def checks(directory: Path, scale: Scale) -> dict[str, Callable[[], object]]:
    tests: dict[str, tuple[str, Callable[[Any, Scale], None]]] = {
        **{str(each): (str(each), partial(_formula, each)) for each in scale.formulas},
        "residency": ("spmv", _residency),
        "same-on-every-run": ("in-order", _same_on_every_run),
        "conjugate-gradient": ("conjugate_gradient", _conjugate_gradient),
        "spgemm": ("spgemm", _spgemm),
        "out-of-memory": ("spmm", _out_of_memory),
        **{
            f"dlpack-{name}": ("spmv", partial(_dlpack, library))
            for name, library in gpu_libraries.installed().items()
        },
    }
    found: dict[str, Callable[[], object]] = {
        name: partial(_run, directory / bundle, test, scale)
        for name, (bundle, test) in tests.items()
    }
    return found | ({"einsum": partial(_einsum, scale)} if importlib.util.find_spec("mlir") else {})


def _run(bundle: Path, test: Callable[[Any, Scale], None], scale: Scale) -> None:
    test(passloom.load_kernel(bundle), scale)


def _resident(data: object) -> Any:
    return passloom.tensor(data, device="cuda")


def _square(scale: Scale) -> tuple[Any, Any]:
    """A matrix with empty rows and a hub row, and a vector."""
    sizes = dict.fromkeys("ij", scale.rows)
    dense, x, _ = Formula("ij,j->i", "csr", element="f64").arguments(sizes)
    return scipy.sparse.csr_array(dense), x


def _raises(kind: type[Exception], words: str, call: Callable[[], object]) -> None:
    try:
        call()
    except kind as error:
        if words in str(error):
            return
        raise
    raise AssertionError(f"there was no {kind.__name__} that says '{words}'")


def _formula(formula: Formula, kernel: Any, scale: Scale) -> None:
    for sizes in sizes_for(scale.rows, scale.columns):
        formula.check(kernel, sizes)


def _residency(spmv: Any, scale: Scale) -> None:
    A, x = _square(scale)
    resident = _resident(A)
    y = spmv(resident, spmv(resident, _resident(x)))
    assert y.device == "cuda", f"the result is on {y.device}"
    assert_array_equal(np.asarray(y.to("cpu")), A @ (A @ x))
    _raises(passloom.PassloomError, "argument 1 (%x): it is on cpu", partial(spmv, resident, x))
    _raises(passloom.PassloomError, "argument 1 (%x)", partial(spmv, resident, _resident(x[1:])))


def _einsum(scale: Scale) -> None:
    A, x = _square(scale)
    y = passloom.einsum("ij,i->j", _resident(A), _resident(x))
    assert y.device == "cuda", f"the result is on {y.device}"
    assert_array_equal(y.toarray(), x @ A)


def _same_on_every_run(kernel: Any, scale: Scale) -> None:
    """A scatter of numbers whose sum depends on their order."""
    A, _, zeros = _IN_ORDER.arguments({"i": scale.columns, "j": scale.rows})
    x, zeros[:] = np.random.default_rng(0).random(scale.columns, np.float32), 0
    arguments = list(map(_resident, (scipy.sparse.csr_array(A), x, zeros)))
    first = kernel(*arguments).toarray()
    assert_allclose(first, x @ A, atol=1e-2)
    for _ in range(5):
        assert_array_equal(kernel(*arguments).toarray(), first)


def _conjugate_gradient(solve: Any, scale: Scale) -> None:
    A = matrices.poisson(scale.side)
    x = solve(_resident(A), _resident(np.ones(A.shape[0])), 2 * scale.side)
    assert_allclose(A @ x.toarray(), 1, atol=1e-6)


def _spgemm(spgemm: Any, scale: Scale) -> None:
    A, _ = _square(scale)
    for matrix in A, scipy.sparse.csr_array(A.shape):
        product = spgemm(_resident(matrix), _resident(A))
        assert product.device == "cuda", f"the result is on {product.device}"
        assert_array_equal(product.toarray(), (matrix @ A).toarray())


def _out_of_memory(spmm: Any, scale: Scale) -> None:
    """The result would take two terabytes. The GPU must still work afterwards."""
    tall, wide = scipy.sparse.csr_array((2**19, 1)), np.ones((1, 2**19))
    _raises(MemoryError, "no room", partial(spmm, tall, wide))
    A, x = _square(scale)
    assert_array_equal(spmm(A, x[:, None]), A @ x[:, None])


def _dlpack(make: Callable[[], gpu_libraries.Library], spmv: Any, scale: Scale) -> None:
    """On a stream of the library's own, which does not wait for passloom's."""
    library, (A, x) = make(), _square(scale)
    with library.new_stream():
        matrix, vector = library.csr(A), library.dense(x)
        result = spmv(matrix, vector)
        y = library.from_dlpack(result)
        assert_array_equal(library.to_numpy(y), A @ x)
        assert library.address(y) == result._buffers[-1].address, "the result was copied"
        for given, values in (vector, vector), (matrix, library.values(matrix)):
            view = passloom.tensor(given, copy=False)
            assert view._buffers[-1].address == library.address(values), "an operand was copied"
        A.indices[-1] = A.shape[1]
        _raises(passloom.PassloomError, "argument 0 (%A)", partial(spmv, library.csr(A), vector))
