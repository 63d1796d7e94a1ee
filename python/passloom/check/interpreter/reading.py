"""Copies a module out of the bindings. Afterwards, only users' `interpret` methods touch MLIR."""

import math
from typing import Any

from mlir import ir
from mlir.dialects import linalg, sparse_tensor

from passloom.check.interpreter import types
from passloom.check.interpreter.affine_maps import AffineMap, IntegerSet
from passloom.check.interpreter.code import Block, Name, Op, Region
from passloom.check.interpreter.declared import declared_step
from passloom.check.interpreter.dialects.linalg import is_on_sparse_elements, on_sparse_elements
from passloom.check.interpreter.literals import Literal, number
from passloom.check.interpreter.machine import RULES, Frame, Step, not_covered, step_of
from passloom.check.interpreter.scalars import FLOATS, INDEX, Complex, Float, Integer
from passloom.check.interpreter.types import Type
from passloom_plugin.core.diagnostics import position_of
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.types import encoding_of, specifier_encoding
from passloom_plugin.tiles.types import Tile

_MODULES = ("builtin.module", "gpu.module")
_WORKGROUP_SPACES = (
    "3 : i64",
    "3 : i32",
    "#gpu.address_space<workgroup>",
    "#spirv.storage_class<Workgroup>",
)
_MOST_LANES = 1 << 20
_LISTS = (
    ir.DenseBoolArrayAttr,
    ir.DenseI8ArrayAttr,
    ir.DenseI16ArrayAttr,
    ir.DenseI32ArrayAttr,
    ir.DenseI64ArrayAttr,
)


class Reader:
    def __init__(self, root: ir.Operation) -> None:
        self._root = root
        self.uncovered: set[str] = set()
        self._names: dict[ir.Value[Any], Name] = {}
        self._types: dict[ir.Type, Type] = {}
        self._attributes: dict[ir.Attribute, Any] = {}

    def op(self, native: ir.Operation, scope: dict[str, Op]) -> Op:
        name = native.name
        results = list(map(self._name, native.results))
        inner_scope = {} if name in _MODULES else scope
        op = Op(
            name,
            list(map(self._name, native.operands)),
            results,
            self._attributes_of(native),
            [self._region(region, inner_scope) for region in native.regions or ()],
            position_of(native.location),
            scope,
            results[0].type if results else None,
        )
        if name in ("arith.constant", "complex.constant"):
            results[0].constant = op.attributes["value"]
        if "sym_name" in op.attributes:
            scope[op.attributes["sym_name"]] = op
        op.step = self._step(op, native)
        return op

    def _step(self, op: Op, native: ir.Operation) -> Step:
        is_structured = op.name.startswith("linalg.") and op.attributes.get("indexing_maps")
        if (step_for := RULES.get("linalg.generic" if is_structured else op.name)) is None:
            if hasattr(native.opview, "interpret"):
                return declared_step(native.opview, op, self._root)
            self.uncovered.add(op.name)
            if hasattr(native.opview, "definition"):
                return not_covered("its class has no `interpret` method")
            return not_covered("there is no rule for this op")
        if isinstance(op.type, types.Opaque) and op.type.is_shaped:
            return not_covered(f"there are no values of {op.type.spelling}")
        if op.name == "arith.constant" and isinstance(op.type, Integer | Float):
            op.attributes["value"] = op.type.fit(op.attributes["value"])
            return _constant
        if is_on_sparse_elements(op):
            return step_of(on_sparse_elements, False)
        return step_for(op)

    def _region(self, region: ir.Region, scope: dict[str, Op]) -> Region:
        blocks = {block: Block(list(map(self._name, block.arguments))) for block in region.blocks}
        for native, block in blocks.items():
            ops = [op.operation for op in native.operations]
            block.ops = [self.op(op, scope) for op in ops]
            if ops and len(blocks) > 1:
                block.ops[-1].successors = [blocks[each] for each in ops[-1].successors]
        return list(blocks.values())

    def _name(self, value: "ir.Value[Any]") -> Name:
        if (name := self._names.get(value)) is None:
            name = self._names[value] = Name(self._type(value.type))
        return name

    def _attributes_of(self, native: ir.Operation) -> dict[str, Any]:
        attributes, natives = {}, native.attributes
        for name in natives:
            try:
                attributes[name] = self._attribute(natives[name])
            except TypeError:  # The bindings cannot even name a list of complex numbers.
                attributes[name] = Literal.find(str(native.get_asm(use_local_scope=True)))
        if native.name.startswith("linalg.") and len(native.regions):
            maps = linalg.get_indexing_maps(native)  # type: ignore[attr-defined]
            attributes["indexing_maps"] = maps and self._attribute(maps)
        return attributes

    def _attribute(self, native: ir.Attribute) -> Any:
        if (read := self._attributes.get(native)) is None:
            read = self._attributes[native] = self._new_attribute(native)
        return read

    def _new_attribute(self, native: Any) -> Any:
        """Numbers, strings, lists, types and maps as such; anything else as its text."""
        match native:
            case ir.BoolAttr() | ir.StringAttr():
                return native.value
            case ir.IntegerAttr():
                is_wide = isinstance(of := self._type(native.type), Integer) and of.width > 64
                return int(str(native).split()[0]) if is_wide else native.value
            case ir.FloatAttr() if str(native.type) in FLOATS:
                return number(str(native).split()[0], self._type(native.type))
            case ir.FlatSymbolRefAttr():
                return [native.value]
            case ir.SymbolRefAttr():
                return native.value
            case ir.ArrayAttr():
                return [self._attribute(each) for each in native]
            case ir.TypeAttr():
                return self._type(native.value)
            case ir.AffineMapAttr():
                return AffineMap.of(native.value)
            case ir.IntegerSetAttr():
                return IntegerSet.of(native)
        if isinstance(native, _LISTS):
            return list(native)
        text = str(native)
        if text.startswith("#sparse_tensor.encoding"):
            return self._encoding(native)
        return Literal.find(text) if text.startswith(("dense<", "sparse<")) else text

    def _encoding(self, attribute: ir.Attribute) -> Encoding | None:
        rank = sparse_tensor.EncodingAttr(attribute).dim_to_lvl.n_dims  # type: ignore[attr-defined]
        return encoding_of(
            ir.Type.parse(f"tensor<{'?x' * rank}i8, {attribute}>", attribute.context)
        )

    def _type(self, native: ir.Type) -> Type:
        if (read := self._types.get(native)) is None:
            read = self._types[native] = self._new_type(native.maybe_downcast())
        return read

    def _new_type(self, native: Any) -> Type:
        match native:
            case ir.IndexType():
                return INDEX
            case ir.IntegerType() if native.width:
                return Integer(native.width, native.is_unsigned)
            case ir.FloatType() if str(native) in FLOATS:
                return FLOATS[str(native)]
            case ir.ComplexType() if str(native.element_type) in FLOATS:
                return Complex(self._type(native.element_type))
            case ir.FunctionType():
                inputs, results = map(self._type, native.inputs), map(self._type, native.results)
                return types.FunctionType(tuple(inputs), tuple(results))
            case ir.ShapedType():
                return self._shaped_type(native) or types.Opaque(str(native), is_shaped=True)
        if encoding := specifier_encoding(native):
            return types.Specifier(encoding)
        if tile := Tile.of(native):
            return types.TileType((tile.rows, tile.columns), self._type(tile.element))
        return types.Opaque(str(native))

    def _shaped_type(self, native: Any) -> Type:
        element = self._type(native.element_type)
        shape = _known(native.shape) if native.has_rank else None
        match native:
            case ir.RankedTensorType():
                encoding = encoding_of(native)
                return types.TensorType(shape, element, encoding and encoding.plain)
            case ir.UnrankedTensorType():
                return types.TensorType(shape, element)
            case ir.VectorType() if not native.scalable and math.prod(native.shape) <= _MOST_LANES:
                return types.Vector(shape, element)
            case ir.UnrankedMemRefType():
                return types.MemRef(shape, element)
            case ir.MemRefType():
                is_workgroup = str(native.memory_space) in _WORKGROUP_SPACES
                if native.affine_map == ir.AffineMap.get_identity(native.rank, native.context):
                    return types.MemRef(shape, element, None, is_workgroup)
                try:
                    strides, offset = native.get_strides_and_offset()
                except RuntimeError:  # Its layout is not strided.
                    return None
                return types.MemRef(shape, element, _known([offset, *strides]), is_workgroup)
        return None


def _known(numbers: list[int]) -> tuple[int | None, ...]:
    return tuple(None if ir.ShapedType.is_dynamic_size(each) else each for each in numbers)


def _constant(_: Frame, op: Op, values: dict[Name, Any]) -> None:
    values[op.results[0]] = op.attributes["value"]
