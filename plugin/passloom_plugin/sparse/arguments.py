"""The arguments that a caller may pass as the compressed rows of another library."""

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.call_graph import calls_in, defined_functions
from passloom_plugin.core.traversal import body_of, is_public, symbol_name
from passloom_plugin.formats.types import encoding_of

SIZE_QUERIES = ("tensor.dim", "sparse_tensor.lvl")


def entry_function(module: ir.Operation) -> ir.Operation | None:
    """The only public function, if nothing in the module calls it."""
    functions = defined_functions(module).values()
    called = {name for each in functions for name in calls_in(each)}
    public = list(filter(is_public, functions))
    return public[0] if len(public) == 1 and symbol_name(public[0]) not in called else None


def compressed_arguments(module: ir.Operation) -> dict[Value, int]:
    """Those of the entry function, each with its number."""
    function = entry_function(module)
    return {
        argument: number
        for number, argument in enumerate(body_of(function).arguments if function else ())
        if (encoding := encoding_of(argument.type)) and encoding.has_compressed_rows
    }
