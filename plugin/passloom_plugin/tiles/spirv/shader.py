"""A `spirv.module` under construction: its globals, its entry point and what it requires."""

import math
from collections import Counter

from mlir import ir

from passloom_plugin.core.building import Value, create, emit, integer_attr
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.tiles.sizes import Triple
from passloom_plugin.tiles.spirv.instructions import read
from passloom_plugin.tiles.spirv.interface import Interface
from passloom_plugin.tiles.spirv.types import enum, pointer, scalar_of, word

_TYPE_CAPABILITIES = {
    "i8": "Int8",
    "i16": "Int16",
    "i64": "Int64",
    "f16": "Float16",
    "f64": "Float64",
}
# Without these a driver may assume that there is no NaN, and round towards zero.
_FLOAT_MODES = ("SignedZeroInfNanPreserve", "RoundingModeRTE")


class Shader:
    def __init__(self, name: str, entry: str, block: Triple) -> None:
        """Makes the module at the insertion point, with an empty entry function."""
        self.interface = Interface(entry, capabilities={"Shader", "VulkanMemoryModel"})
        self._block = block
        self._globals: dict[str, ir.Type] = {}
        self._declared: Counter[str] = Counter()
        self._constants: set[str] = set()
        self.module = create(
            "spirv.module",
            regions=1,
            sym_name=ir.StringAttr.get(name),
            addressing_model=enum("addressing_model", "Logical"),
            memory_model=enum("memory_model", "Vulkan"),
        )
        with ir.InsertionPoint(self.module.regions[0].blocks.append()):
            self._function = create(
                "spirv.func",
                regions=1,
                sym_name=ir.StringAttr.get(entry),
                function_type=ir.TypeAttr.get(ir.FunctionType.get([], [])),
                function_control=enum("function_control", "None"),
            )
        self.body = self._function.regions[0].blocks.append()

    def require(self, *capabilities: str) -> None:
        self.interface.capabilities.update(capabilities)

    def require_type(self, of: ir.Type) -> None:
        scalar = scalar_of(of)
        if capability := _TYPE_CAPABILITIES.get(str(scalar)):
            self.require(capability)
        if isinstance(scalar, ir.FloatType):
            self.interface.float_widths.add(scalar.width)

    def declare(self, kind: str, of: ir.Type, storage: str, **attributes: ir.Attribute) -> Value:
        """The address of a new global variable."""
        name = self._symbol(f"{kind}{self._declared[kind]}")
        self._declared[kind] += 1
        return self._address(name, pointer(of, storage), attributes)

    def built_in(self, name: str, of: ir.Type) -> Value:
        decoration: dict[str, ir.Attribute] = {"built_in": ir.StringAttr.get(name)}
        return read(self._address(self._symbol(name), pointer(of, "Input"), decoration), of)

    def block_side(self, axis: int) -> Value:
        """The specialization constant with the id `axis`, so that the host may choose the block."""
        name = self._symbol(f"block_{'xyz'[axis]}")
        if name not in self._constants:
            self._constants.add(name)
            with ir.InsertionPoint(self._function):
                create(
                    "spirv.SpecConstant",
                    sym_name=ir.StringAttr.get(name),
                    default_value=integer_attr(self._block[axis], 32),
                    spec_id=integer_attr(axis, 32),
                )
        return emit("spirv.mlir.referenceof", to=word(), spec_const=ir.FlatSymbolRefAttr.get(name))

    def finish(self) -> None:
        self._require_types()
        with ir.InsertionPoint(self._function.block):
            create(
                "spirv.EntryPoint",
                execution_model=enum("execution_model", "GLCompute"),
                fn=ir.FlatSymbolRefAttr.get(self.interface.entry),
                interface=ir.ArrayAttr.get(list(map(ir.FlatSymbolRefAttr.get, self._globals))),
            )
            # Vulkan makes whole subgroups only along x, so the threads of a block form one row.
            self._execution_mode("LocalSize", math.prod(self._block), 1, 1)
            for width in sorted(self.interface.float_widths):
                self.require(*_FLOAT_MODES)
                for mode in _FLOAT_MODES:
                    self._execution_mode(mode, width)
        capabilities = ", ".join(sorted(self.interface.capabilities))
        extensions = "SPV_KHR_cooperative_matrix" if self.interface.matrices else ""
        self.module.attributes["vce_triple"] = ir.Attribute.parse(
            f"#spirv.vce<v1.6, [{capabilities}], [{extensions}]>"
        )

    def _symbol(self, name: str) -> str:
        """Longer than the entry's name, which is the only one that the user chose."""
        return f"{self.interface.entry}.{name}"

    def _address(self, name: str, of: ir.Type, attributes: dict[str, ir.Attribute]) -> Value:
        if name not in self._globals:
            self._globals[name] = of
            attributes |= {"sym_name": ir.StringAttr.get(name), "type": ir.TypeAttr.get(of)}
            with ir.InsertionPoint(self._function):
                ir.Operation.create("spirv.GlobalVariable", attributes=attributes)
        return emit("spirv.mlir.addressof", to=of, variable=ir.FlatSymbolRefAttr.get(name))

    def _require_types(self) -> None:
        for each in {result.type for op in ops_in(self._function) for result in op.results}:
            self.require_type(each)

    def _execution_mode(self, mode: str, *values: int) -> None:
        create(
            "spirv.ExecutionMode",
            fn=ir.FlatSymbolRefAttr.get(self.interface.entry),
            execution_mode=enum("execution_mode", mode),
            values=ir.ArrayAttr.get([integer_attr(value, 32) for value in values]),
        )
