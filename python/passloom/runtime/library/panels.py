"""Cuts a wide SpMM into panels: cuSPARSE is reported to give zeros past 1,048,560 columns."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from passloom.runtime.library.backend import Backend, Handle, ProductCall

_MOST_COLUMNS = 2**19


@contextmanager
def panels(backend: Backend, product: ProductCall) -> Iterator[list[ProductCall]]:
    """Products that together do the work of this one."""
    if product.name != "spmm" or product.c.shape[1] <= _MOST_COLUMNS:
        yield [product]
        return
    with ExitStack() as held:

        def part(matrix: Handle, start: int, *, is_transposed: bool = False) -> Handle:
            rows, pitch = matrix.shape
            count = min(_MOST_COLUMNS, product.c.shape[1] - start)
            shape, skipped = (
                ((count, pitch), start * pitch) if is_transposed else ((rows, count), start)
            )
            values = matrix.values + skipped * matrix.dtype.itemsize
            backend.create(handle := Handle("dnmat", shape, matrix.dtype, values, pitch=pitch))
            held.callback(backend.destroy, handle)
            return handle

        yield [
            replace(
                product,
                b=part(product.b, start, is_transposed=product.modes[1] != "none"),
                c=part(product.c, start),
            )
            for start in range(0, product.c.shape[1], _MOST_COLUMNS)
        ]
