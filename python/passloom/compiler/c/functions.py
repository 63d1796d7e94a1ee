"""Builds the functions that a bundle's header declares."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files

from mlir import ir

from passloom.compiler.c import memory
from passloom.compiler.c.arguments import packed_arguments
from passloom.compiler.c.checks import CallChecks
from passloom.compiler.c.header import allocation_count, header, interface_digest
from passloom.compiler.c.memory import as_index, on_stack, pointer, read_words, word
from passloom.compiler.c.results import ResultCopier
from passloom.compiler.support import lower_support
from passloom.runtime.abi import CALL, PACKED, SET_UP
from passloom.runtime.description import C_HEADER, Description, c_name
from passloom.runtime.results import ResultReader
from passloom.runtime.signature import DataType, Signature
from passloom.runtime.threads import RESET
from passloom_plugin.core import indices as ix
from passloom_plugin.core import llvm
from passloom_plugin.core.building import Value, Values, create, emit, integer
from passloom_plugin.core.control import for_loop, when
from passloom_plugin.core.indices import Index
from passloom_plugin.dialects.runtime import OUT_OF_MEMORY, TOO_NARROW

_ALLOCATION_FAILURES = ("cannot allocate {} bytes", "cannot allocate more than 2**63 bytes")
_LONGEST_NUMBER = 20


def add_c_interface(module: ir.Module, description: Description) -> None:
    """To a module in the LLVM dialect that already holds its support code and any pool."""
    if description.why_not_for_c:
        return
    signature, checks = description.signature, CallChecks(description.failures)
    has_pool = RESET in ir.SymbolTable(module.operation)
    texts = map(files(__package__).joinpath, ["support.mlir", *["threads.mlir"] * has_pool])
    own = ir.Module.parse("".join(each.read_text(encoding="utf-8") for each in texts))
    with ir.InsertionPoint(own.body):
        with _function("loom_c_set_up", []):
            for name in (SET_UP, *["loom_c_set_up_pool"] * has_pool):
                llvm.call(name, [])
        results_size = _define_run(signature, checks)
        _define_explain([*_ALLOCATION_FAILURES, *checks.messages])
        _define_text(C_HEADER, header(signature), linkage="external")
        for ending in ("", f"_{interface_digest(signature)}"):
            name = c_name(signature)
            _define_call(f"{name}_call{ending}", signature, results_size)
            if signature.results:
                _define_free(f"{name}_free{ending}", allocation_count(signature), results_size)
            with _function(f"{name}_error{ending}", [], "ptr"):
                create("llvm.return", [_error_text()])
    lower_support(own)
    with ir.InsertionPoint(module.body):
        llvm.link(module.operation, own)


def _define_run(signature: Signature, checks: CallChecks) -> int:
    """All that may fail, to run under CALL. Returns the size of the caller's results."""
    with _function("loom_c_run", [llvm.pointer_type()] * 2) as (given, _):
        *arguments, results = read_words(as_index(given), len(signature.parameters) + 1)
        if signature.results:
            checks.require(ix.unequal(results, 0), "results is null")
        frame = on_stack(packed_arguments(signature, arguments, checks))
        returned = on_stack([0] * len(ResultReader(signature.results).new_struct()))
        llvm.call(PACKED, [pointer(frame), pointer(returned)])
        return ResultCopier(returned, results).copy_all(signature)


def _define_explain(messages: Sequence[str]) -> None:
    """Writes this thread's error, from a failure's code and its two numbers."""
    formats = [
        each.replace("\0", " ").replace("%", "%%").format("%1$lld", "%2$lld") for each in messages
    ]
    room = (
        max(
            len(each.encode(errors="replace")) + _LONGEST_NUMBER * each.count("$lld")
            for each in formats
        )
        + 1
    )
    _define_text("loom_c_formats", "\0".join(formats))
    _define_text("loom_c_error", "\0" * room, thread_local_=ir.UnitAttr.get())

    def skip_one(_: Value, start: Values) -> Values:
        (length,) = llvm.call("strlen", start, [integer(64)])
        return [pointer(ix.add(as_index(start[0]), ix.add(as_index(length), 1)))]

    with _function("loom_c_explain", [integer(64)] * 3) as (code, a, b):
        is_too_large = as_index(ix.signed_less(as_index(a), 0))
        guard = ix.add(ix.rem(as_index(code), TOO_NARROW), len(_ALLOCATION_FAILURES) - 1)
        number = ix.select(ix.equal(as_index(code), OUT_OF_MEMORY), is_too_large, guard)
        (chosen,) = for_loop(0, number, [llvm.address_of("loom_c_formats")], skip_one)
        llvm.call("loom_c_format", [_error_text(), word(room), chosen, a, b])


def _define_call(name: str, signature: Signature, results_size: int) -> None:
    types = [_passed_as(each.type) for each in signature.parameters]
    types += [llvm.pointer_type()] * bool(signature.results)
    with _function(name, types, "i32") as arguments:
        given: list[Index] = [*map(as_index, arguments), *[0] * (not signature.results)]
        frame, numbers = on_stack(given), on_stack([0, 0])
        once = [llvm.address_of("loom_c_once"), llvm.address_of("loom_c_set_up")]
        llvm.call("pthread_once", once, [integer(32)])
        memory.clear(as_index(_error_text()), 1)
        run = [llvm.address_of("loom_c_run"), pointer(frame), pointer(numbers)]
        (status,) = llvm.call(CALL, run, [integer(32)])
        code = emit("arith.index_cast", status, to=ir.IndexType.get())

        def fail() -> None:
            llvm.call("loom_c_explain", [*map(word, [code, *read_words(numbers, 2)])])
            when(ix.unequal(given[-1], 0), lambda: memory.clear(given[-1], results_size))

        when(ix.unequal(code, 0), fail)
        reason = ix.select(ix.equal(code, OUT_OF_MEMORY), errno.ENOMEM, errno.EINVAL)
        create("llvm.return", [ix.cast(ix.select(ix.equal(code, 0), 0, reason), integer(32))])


def _define_free(name: str, allocations: int, results_size: int) -> None:
    with _function(name, [llvm.pointer_type()]) as arguments:
        results = as_index(arguments[0])

        def free() -> None:
            for each in read_words(ix.add(results, results_size - 8 * allocations), allocations):
                llvm.call("free", [pointer(each)])
            memory.clear(results, results_size)

        when(ix.unequal(results, 0), free)


def _passed_as(of: DataType) -> ir.Type:
    if of.shape is not None or of.dtype.kind == "c":
        return llvm.pointer_type()
    bits = 8 * of.dtype.itemsize
    return ir.Type.parse(f"f{bits}") if of.dtype.kind == "f" and bits > 16 else integer(bits)


def _error_text() -> Value:
    return emit(
        "llvm.intr.threadlocal.address", llvm.address_of("loom_c_error"), to=llvm.pointer_type()
    )


def _define_text(
    name: str, text: str, linkage: str = "internal", **attributes: ir.Attribute
) -> None:
    content = text.encode(errors="replace") + b"\0"
    create(
        "llvm.mlir.global",
        regions=1,
        sym_name=ir.StringAttr.get(name),
        global_type=ir.TypeAttr.get(llvm.array_type(len(content), integer(8))),
        value=ir.StringAttr.get(content),
        linkage=ir.Attribute.parse(f"#llvm.linkage<{linkage}>"),
        **attributes,
    )


@contextmanager
def _function(name: str, parameters: Sequence[ir.Type], result: str = "void") -> Iterator[Values]:
    """Inside a new function. One with a result must end with its own `llvm.return`."""
    block = llvm.declare(name, parameters, result).regions[0].blocks.append(*parameters)
    with ir.InsertionPoint(block):
        yield list(block.arguments)
        if result == "void":
            create("llvm.return")
