"""A function whose signature grows with its body."""

from collections.abc import Callable, Sequence

from mlir import ir

from passloom_plugin.core.building import Value, Values, create, declare_function
from passloom_plugin.core.traversal import function_type, ops_of, symbol_name


class FunctionBuilder:
    def __init__(self, module: ir.Module, name: str, *, is_public: bool = False) -> None:
        self._module = module
        with ir.InsertionPoint.at_block_begin(module.body):
            self._op = declare_function(name, [], [])
        if is_public:
            del self._op.attributes["sym_visibility"]
        self._entry = self._op.regions[0].blocks.append()

    def parameter(self, of: ir.Type) -> Value:
        return self._entry.add_argument(of, ir.Location.unknown())

    def takes(self, value: Value) -> bool:
        return value in list(self._entry.arguments)

    def parameter_types(self) -> list[ir.Type]:
        return self._entry.arguments.types

    def helper(self, *, may_inline: bool = True) -> "FunctionBuilder":
        """A new private function beside this one."""
        helper = FunctionBuilder(self._module, f"helper{len(ops_of(self._module.body))}")
        if not may_inline:
            helper._op.attributes["no_inline"] = ir.UnitAttr.get()
        return helper

    def new_block(self, types: Sequence[ir.Type]) -> ir.Block:
        return self._op.regions[0].blocks.append(*types)

    def define(self, body: Callable[[], Values]) -> None:
        """`body` gives the results, which are returned from the last block."""
        with ir.InsertionPoint(self._entry):
            results = body()
        with ir.InsertionPoint(list(self._op.regions[0].blocks)[-1]):
            create("func.return", results)
        signature = ir.FunctionType.get(self._entry.arguments.types, [r.type for r in results])
        self._op.attributes["function_type"] = ir.TypeAttr.get(signature)

    def call(self, arguments: Values) -> Values:
        callee = ir.FlatSymbolRefAttr.get(symbol_name(self._op))
        call = create("func.call", arguments, function_type(self._op).results, callee=callee)
        return list(call.results)
