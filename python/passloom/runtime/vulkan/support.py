"""Checks a shader against what the device offers, as a driver does not."""

from collections.abc import Iterator
from typing import NamedTuple

from passloom.runtime.vulkan.messages import DeviceTraits
from passloom_plugin.core.errors import Position
from passloom_plugin.tiles.spirv.interface import Interface, Matrix, ProductShape


class Lack(NamedTuple):
    message: str
    at: Position | None = None


def first_lack(shader: Interface, device: DeviceTraits) -> Lack | None:
    return next(_lacks(shader, device), None)


def _lacks(shader: Interface, device: DeviceTraits) -> Iterator[Lack]:
    products = device.products
    matrices = {matrix for product in products for matrix in _operands(product)}
    listed = "".join(f"\n  {each}" for each in products)
    offer = f"its shapes (MxNxK) are:{listed}" if products else "it has no cooperative matrices"
    for (rows, columns, element, role), at in shader.matrices.items():
        if (rows, columns, element, role) not in matrices:
            yield Lack(
                f'{device.name} has no {rows}x{columns}x{element} "{role}" tile; {offer}', at
            )
    for product, at in shader.products.items():
        if product not in products:
            yield Lack(f"{device.name} has no product {product}; {offer}", at)
    lacking = sorted(shader.capabilities - device.capabilities)
    lacking += [f"IEEE f{bits}" for bits in sorted(shader.float_widths - device.exact_float_widths)]
    if lacking:
        yield Lack(f"it needs {', '.join(lacking)}, which {device.name} lacks")
    for needed, offered, what in (
        (shader.workgroup_bytes, device.workgroup_bytes, "bytes of workgroup memory"),
        (4 * len(shader.pushed), device.pushed_bytes, "bytes of scalars and dynamic sizes"),
        (len(shader.bindings), device.most_buffers, "buffers"),
    ):
        if needed > offered:
            yield Lack(f"it needs {needed} {what}, but {device.name} has {offered}")


def _operands(product: ProductShape) -> list[Matrix]:
    m, n, k, a, b, c = product
    return [Matrix(m, k, a, "AOp"), Matrix(k, n, b, "BOp"), Matrix(m, n, c, "COp")]
