"""What the operators and methods of a `Tensor` or a traced value call, and NumPy's protocols."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import scipy.sparse

from passloom.array import entries
from passloom.array.functions import products
from passloom.array.functions.registry import FUNCTIONS, run, staged, strong
from passloom.array.graph import wholes
from passloom.array.graph.errors import NEGATIVE_POWER, UnsupportedError
from passloom.array.graph.maps import apply, cast
from passloom.array.graph.nodes import Input, Node
from passloom.array.graph.numbers import checked, constant
from passloom.array.graph.reductions import reduce
from passloom.array.indexing import index as index
from passloom.array.tracing import Traced, as_node
from passloom.array.trees import flatten, unflatten
from passloom.runtime.functions import FunctionKernel
from passloom.storage.arrays import Array, DType
from passloom.storage.foreign import adopt, is_on_gpu, is_torch
from passloom.storage.notation import Notation
from passloom.storage.residence import tensor
from passloom.storage.tensors import Tensor

_ARRAYS = (Notation, np.ndarray, np.generic, int, float, complex, list, tuple)
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.sum,
    "multiply": np.prod,
    "minimum": np.min,
    "maximum": np.max,
    "logical_or": np.any,
    "logical_and": np.all,
}
_VIEWS = {np.transpose, np.swapaxes, np.moveaxis, np.reshape, np.ravel, np.squeeze, np.expand_dims}
_VIEWS |= {np.broadcast_to, np.diagonal, np.real, np.imag}

_MOST_PRODUCTS = 16

matmul = staged(products.matmul, 2)


def refuse(what: str, remedy: str = "") -> NoReturn:
    raise UnsupportedError(f"passloom does not support {what}" + (remedy and f": {remedy}"))


def operator(function: np.ufunc, *operands: Any) -> Any:
    return ufunc(function, "__call__", *operands)


def ufunc(function: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
    if not all(map(_is_array, inputs)):
        return NotImplemented
    name, out = function.__name__, keywords.pop("out", None)
    if out is not None:
        return _copied(ufunc(function, method, *inputs, **keywords), out[0], "same_kind")
    if not any(map(_needs_a_kernel, inputs)):
        return getattr(function, method)(*map(_as_ndarray, inputs), **keywords)
    if method == "reduce" and name in _REDUCTIONS:
        given = {key: value for key, value in keywords.items() if key != "dtype" or value}
        return _REDUCTIONS[name](*inputs, **{"axis": 0, **given})
    if method != "__call__":
        refuse(f"numpy.{name}.{method}")
    dtype = keywords.pop("dtype", None)
    if keywords:
        refuse(f"the keyword {next(iter(keywords))!r} of numpy.{name}")
    if function is np.matmul:
        return matmul(*(each if dtype is None else each.astype(dtype) for each in inputs))
    if function is np.divmod:
        return np.floor_divide(*inputs), np.remainder(*inputs)
    if function.nout != 1 or function.signature or getattr(np, name, None) is not function:
        refuse(f"the ufunc {name}")
    return run(_apply, inputs, name=name, dtype=None if dtype is None else np.dtype(dtype))


def function(numpys: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    arrays: list[Any] = []
    structure = flatten((arguments, keywords), _is_whole_array, arrays)
    if not any(map(_needs_a_kernel, arrays)):
        arguments, keywords = unflatten(structure, map(_as_ndarray, arrays))
        return numpys(*arguments, **keywords)
    if (ours := FUNCTIONS.get(numpys)) is None:
        name = f"{numpys.__module__}.{numpys.__name__}"
        refuse(name, "" if _has_traced(arrays) else "for a dense copy, call toarray()")
    out = None if numpys is np.einsum else keywords.pop("out", None)
    result = ours(*arguments, **keywords)
    first = arguments[-1] if numpys is np.einsum else arrays[0]
    if isinstance(first, Traced) and _gives_a_view(numpys, arguments, first):
        return first._view(result)
    return result if out is None else _copied(result, out, "unsafe")


def _gives_a_view(numpys: Callable[..., Any], arguments: Sequence[Any], array: Traced) -> bool:
    if numpys is np.einsum and len(arguments) == 2:
        probe = np.zeros((1,) * array.ndim)
        return bool(np.shares_memory(np.einsum(arguments[0], probe), probe))
    return numpys in _VIEWS


def first_product(left: Tensor, right: Array) -> Any:
    """Leaves the kernel with the tensor. No other would have to step in for a dense result."""
    product = operator(np.matmul, left, right)
    is_plain = type(product) is np.ndarray and _needs_a_kernel(left) and left.fill_value == 0
    if is_plain and len(left._products) < _MOST_PRODUCTS:
        call = matmul.call_for([left, right])
        if isinstance(call.kernel, FunctionKernel) and not call.planned.constants:
            left._products[right.shape, right.dtype] = call.kernel.repeating([left, right])
    return product


def astype(array: Any, dtype: DType, casting: Any) -> Any:
    if not np.can_cast(array.dtype, dtype, casting):
        raise UnsupportedError(
            f"casting={casting!r} does not allow {array.dtype} to become {dtype}"
        )
    if not _needs_a_kernel(array):
        return array.toarray().astype(dtype)
    is_same = type(array) is Tensor and array.dtype == dtype and not array._is_writable
    return array if is_same else run(_cast, [array], dtype=dtype)


def values(array: Any) -> Any:
    if isinstance(array, Tensor):
        return entries.values_of(array)
    return run(wholes.values_of, [_in_known_order(array)]) if array.node.sparsity else array


def with_values(array: Any, new: Any) -> Any:
    if not (array.node.sparsity if isinstance(array, Traced) else not array._is_dense()):
        refuse("with_values on a dense array")
    if _has_traced([array, new]):
        return run(wholes.with_values, [_in_known_order(array), new])
    return entries.with_values(array, new)


def tocsr(array: Tensor) -> Any:
    return entries.to_csr(array)


def check_detachable(method: str) -> None:
    if sys.modules["torch"].is_grad_enabled():
        raise UnsupportedError(
            f"{method}() would lose this tensor's gradient. Call it under torch.no_grad(), "
            "or add torch.zeros(shape) for a dense tensor that keeps the gradient"
        )


def _in_known_order(array: Any) -> Any:
    """SciPy's rows are sorted on the way in, so their `data` need not match."""
    source = array.node.pattern.source if isinstance(array, Traced) else None
    if isinstance(source, Input) and source.is_foreign:
        refuse(f"the values of {source.name}, which is no Tensor", "pass passloom.tensor of it")
    return array


def _apply(*nodes: Node, name: str, dtype: DType | None) -> Node:
    result = apply(name, *nodes, dtype=dtype)
    if name == "power" and result.dtype.kind == nodes[1].dtype.kind == "i" and not nodes[1].is_weak:
        return apply(name, nodes[0], _not_negative(nodes[1]), dtype=dtype)
    return result


def _not_negative(exponents: Node) -> Node:
    holds = reduce("multiply", apply("greater_equal", exponents, 0), range(exponents.ndim))
    return apply("add", exponents, checked(constant(0, exponents.dtype), holds, NEGATIVE_POWER))


def _cast(node: Node, dtype: DType) -> Node:
    return strong(cast(node, dtype))


def _copied(result: Any, out: Any, casting: Any) -> Any:
    if isinstance(out, Traced) and out._is_ndarray:
        return out._write(as_node(result), casting)
    if not isinstance(out, np.ndarray) or isinstance(result, Traced):
        refuse("out= or += here", "that array cannot be written, so say y = y + x")
    np.copyto(out, result.toarray() if isinstance(result, Tensor) else result, casting=casting)
    return out


def _has_traced(arrays: list[Any]) -> bool:
    return any(isinstance(each, Traced) for each in arrays)


def _is_array(data: Any) -> bool:
    """Not Dask's, for one, whose own operator is to run."""
    if isinstance(data, _ARRAYS) or is_torch(data) or is_on_gpu(data):
        return True
    return bool(scipy.sparse.issparse(adopt(data)))


def _is_whole_array(data: Any) -> bool:
    return not isinstance(data, list | tuple | dict)


def _needs_a_kernel(data: Any) -> bool:
    """NumPy itself can do all that involves only dense arrays on the host."""
    if isinstance(data, Tensor):
        return not data._is_dense() or data._device is not None
    return isinstance(data, Traced) or is_torch(data) or scipy.sparse.issparse(data)


def _as_ndarray(data: Any) -> Any:
    return tensor(data).toarray() if isinstance(data, Tensor) else data
