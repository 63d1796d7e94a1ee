"""Parts a plan from its kernels: it reaches them by number, through the library interface."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    create,
    emit,
    integer,
    strided_metadata,
)
from passloom_plugin.core.call_graph import defined_functions
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import ERASE, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    attributes_of,
    body_of,
    defining_op,
    enclosing,
    function_type,
    is_public,
    ops_in,
    symbol_name,
    users,
)
from passloom_plugin.handles.to_llvm import call_library, declare_callees
from passloom_plugin.tiles.kernels import declared_block, kernels_in

KERNELS = "loom.kernels"
"""On a module: the text of the `gpu.module` that `loom-stow-kernels` has taken out of it."""

_SIZES = 6
"""The operands of a `gpu.launch_func` before its arguments: the grid, and then the block."""


class LaunchesToCalls(Pass, name="loom-launches-to-calls", anchor="builtin.module"):
    """Turn each `gpu.launch_func` of a plan into a call of `loom_rt_launch`.

    The call has the kernel's place in its `gpu.module`, the number of blocks, and the address of
    the arguments as 8-byte words. A complex argument becomes two real ones.
    """

    def run(self, root: ir.Operation) -> None:
        if extra := ops_in(root, "gpu.module")[1:]:
            raise PassError(extra[0], "the kernels of a plan must be in one 'gpu.module'")
        kernels = kernels_in(root)
        apply_once(root, [_call_launch.given(kernels)])
        for kernel in kernels:
            _split_complex_arguments(kernel)
        declare_callees(root)


@pattern("gpu.launch_func")
def _call_launch(op: ir.OpView, kernels: list[ir.Operation]) -> Rewrite:
    name = ir.SymbolRefAttr(op.attributes["kernel"]).value[-1]
    number = list(map(symbol_name, kernels)).index(name)
    kernel, operands = kernels[number], list(op.operands)
    is_plain = not op.results and len(operands) == _SIZES + len(function_type(kernel).inputs)
    blocks, *sides = operands[:_SIZES]
    threads, *_ = declared_block(kernel) or (0,)
    if not is_plain or list(map(ix.known, sides)) != [1, 1, threads, 1, 1]:
        raise PassError(
            op,
            "a launch of a plan must be synchronous and along x only, with the kernel's "
            "known_block_size and no dynamic shared memory",
        )
    words = [word for operand in operands[_SIZES:] for word in _words(operand)]
    function = enclosing(op, "func.func")
    assert function is not None
    with ir.InsertionPoint.at_block_begin(body_of(function)):  # In a loop, the stack would grow.
        frame = allocate([len(words)], integer(64), stack=True)
    for at, word in enumerate(words):
        create("memref.store", [word, frame, ix.value(at)])
    address = emit("memref.extract_aligned_pointer_as_index", frame)
    call_library("launch", number, ix.cast(blocks, ir.IndexType.get()), address)
    return ERASE


def _words(value: Value) -> Values:
    of, word = value.type, integer(64)
    if isinstance(of, ir.MemRefType):
        address = emit("memref.extract_aligned_pointer_as_index", value)
        return [ix.cast(each, word) for each in (address, address, *strided_metadata(value)[1:])]
    if isinstance(of, ir.ComplexType):
        return [*_words(emit("complex.re", value)), *_words(emit("complex.im", value))]
    if isinstance(of, ir.FloatType):
        return _words(emit("arith.bitcast", value, to=integer(of.width)))
    if isinstance(of, ir.IndexType) or of == word:
        return [ix.cast(value, word)]
    if isinstance(of, ir.IntegerType) and of.is_signless and of.width < 64:
        return [emit("arith.extui", value, to=word)]
    raise PassError(None, f"a launch cannot pass a value of the type {of}")


def _split_complex_arguments(kernel: ir.Operation) -> None:
    block, inputs = body_of(kernel), list[ir.Type]()
    if not any(isinstance(each.type, ir.ComplexType) for each in block.arguments):
        return
    count = len(block.arguments)
    with ir.InsertionPoint.at_block_begin(block):
        for old in list(block.arguments):
            of = old.type
            types = [of.element_type] * 2 if isinstance(of, ir.ComplexType) else [of]
            parts = [block.add_argument(each, kernel.location) for each in types]
            old.replace_all_uses_with(
                emit("complex.create", *parts, to=of) if parts[1:] else parts[0]
            )
            inputs += types
    for _ in range(count):
        block.erase_argument(0)
    kernel.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, []))
    if "arg_attrs" in attributes_of(kernel):
        del kernel.attributes["arg_attrs"]


class ReturnArguments(Pass, name="loom-return-arguments", anchor="builtin.module"):
    """Let a plan return the buffer of an argument, and not a copy of it.

    The runtime copies it if it must. A result on the pattern of a `passloom.Tensor` shares that.
    """

    def run(self, root: ir.Operation) -> None:
        for function in filter(is_public, defined_functions(root).values()):
            apply_once(function, [_drop_copy.given(list(body_of(function).arguments))])


@pattern("bufferization.clone")
def _drop_copy(op: ir.OpView, arguments: Values) -> Rewrite:
    source = op.operands[0]
    view = defining_op(source, "memref.subview")
    is_argument = (view.operands[0] if view else source) in arguments
    is_returned = [each.name for each in users(op.result)] == ["func.return"]
    return source if is_argument and is_returned and source.type == op.result.type else None


class StowKernels(Pass, name="loom-stow-kernels", anchor="builtin.module"):
    """Move the `gpu.module` into an attribute, out of the way of the plan's lowering to LLVM.

    The translation to SPIR-V takes kernels as they are.
    """

    def run(self, root: ir.Operation) -> None:
        for device in ops_in(root, "gpu.module"):
            text = device.get_asm(enable_debug_info=True, use_local_scope=True)
            root.attributes[KERNELS] = ir.StringAttr.get(str(text))
            device.erase()
