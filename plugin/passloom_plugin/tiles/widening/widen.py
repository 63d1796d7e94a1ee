"""The pass that retypes staged buffers, and the copies and tile accesses on them."""

from collections.abc import Iterator
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, element_type, index_attr, integer_attr
from passloom_plugin.core.diagnostics import remark
from passloom_plugin.core.memrefs import is_plain
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import (
    body_of,
    defining_op,
    function_type,
    ops_in,
    symbol_name,
    users,
)
from passloom_plugin.tiles.access import Access
from passloom_plugin.tiles.kernels import is_kernel, is_workgroup
from passloom_plugin.tiles.multiples import congruence
from passloom_plugin.tiles.ops import LOAD, STORE
from passloom_plugin.tiles.types import packed_bytes
from passloom_plugin.tiles.verify import VerifyTiles
from passloom_plugin.tiles.widening.copies import CopyLoop, buffer_of
from passloom_plugin.tiles.widening.refusal import UnprovenError

_VECTOR_BYTES = 16


class WidenTileBuffers(Pass, name="loom-widen-tile-buffers", anchor="builtin.module"):
    """Declare staged buffers in 128-bit vectors, so that their copies move 16 bytes at a time.

    Buffers that copy loops join are widened together or not at all, and only where every index and
    stride is proved to be aligned. Tiles load from them as before. A kernel's argument keeps its
    bytes but changes its type: `memref<64x32xf16>` becomes `memref<64x4xvector<8xf16>>`.
    """

    explain: bool = option(False, "Say in a remark why a buffer stays as it is")

    def run(self, root: ir.Operation) -> None:
        VerifyTiles().run(root)
        launched = {
            ir.SymbolRefAttr(op.attributes["kernel"]).value[-1]
            for op in ops_in(root, "gpu.launch_func")
        }
        for function in ops_in(root, "gpu.func"):
            is_free = is_kernel(function) and symbol_name(function) not in launched
            for group in _groups(function):
                try:
                    group.check(may_retype_arguments=is_free)
                except UnprovenError as refusal:
                    if self.explain:
                        remark(refusal.op, f"{group.buffers[0].type} is not widened: {refusal}")
                else:
                    group.widen()


@dataclass(frozen=True)
class _Group:
    """A buffer that holds tiles, and all that copies join it to."""

    function: ir.Operation
    buffers: Values
    copies: list[CopyLoop]

    @property
    def lanes(self) -> int:
        return _VECTOR_BYTES // packed_bytes(element_type(self.buffers[0]))

    def check(self, *, may_retype_arguments: bool) -> None:
        copied = [access for copy in self.copies for access in copy.accesses]
        for buffer in self.buffers:
            self._check_declaration(buffer, may_retype_arguments)
            for user in users(buffer):
                if user.name in (LOAD, STORE):
                    self._check_tile_access(Access(user))
                elif user not in copied and not _ignores_rows(user):
                    reason = f"this '{user.name}' is neither a tile access nor part of a copy loop"
                    raise UnprovenError(user, reason)
        if not self.copies:
            raise UnprovenError(users(self.buffers[0])[0], "no loop copies to or from it")
        for copy in self.copies:
            copy.check(self.lanes)

    def widen(self) -> None:
        lanes = self.lanes
        for copy in self.copies:
            copy.widen(lanes)
        for buffer in self.buffers:
            for user in users(buffer):
                if not _ignores_rows(user):
                    _rescale(user, lanes)
            _retype(buffer, lanes)
        count = len(function_type(self.function).inputs)
        inputs = [each.type for each in body_of(self.function).arguments][:count]
        signature = ir.FunctionType.get(inputs, function_type(self.function).results)
        self.function.attributes["function_type"] = ir.TypeAttr.get(signature)

    def _check_declaration(self, buffer: Value, may_retype_arguments: bool) -> None:
        declared, arguments = ir.MemRefType(buffer.type), list(body_of(self.function).arguments)
        allocation = defining_op(buffer, "memref.alloc")
        at = defining_op(buffer) or self.function
        if buffer in arguments[: len(function_type(self.function).inputs)]:
            if not may_retype_arguments:
                raise UnprovenError(at, f"the callers in this module pass a {declared}")
        elif not (is_workgroup(declared) and (allocation or buffer in arguments)):
            raise UnprovenError(at, f"{declared} is neither an argument nor workgroup memory")
        element = declared.element_type
        if (
            isinstance(element, ir.VectorType)
            or packed_bytes(element) * self.lanes != _VECTOR_BYTES
        ):
            raise UnprovenError(at, f"{self.lanes} elements of {declared} are no 128-bit vector")
        is_static = declared.rank > 0 and not declared.is_dynamic_dim(declared.rank - 1)
        if not (is_plain(declared) and is_static and declared.shape[-1] % self.lanes == 0):
            raise UnprovenError(at, f"the rows of {declared} may not be whole vectors")

    def _check_tile_access(self, access: Access) -> None:
        if access.lead % self.lanes:
            raise UnprovenError(access.op, f"leadDimension is not a multiple of {self.lanes}")
        if not congruence(access.indices[-1]).is_multiple_of(self.lanes):
            raise UnprovenError(access.op, f"the last index may not be a multiple of {self.lanes}")


def _groups(function: ir.Operation) -> Iterator[_Group]:
    """Those with a copy, and workgroup buffers that ought to have one."""
    copies = list(filter(None, map(CopyLoop.of, ops_in(function, "scf.for"))))
    seen: set[Value] = set()
    for first in [buffer_of(op) for op in ops_in(function, LOAD, STORE)]:
        if first in seen or isinstance(element_type(first), ir.VectorType):
            continue
        buffers, joining = [first], []
        for buffer in buffers:
            for copy in copies:
                if buffer in copy.buffers and copy not in joining:
                    joining.append(copy)
                    buffers += [new for new in dict.fromkeys(copy.buffers) if new not in buffers]
        seen.update(buffers)
        if joining or is_workgroup(first.type):
            yield _Group(function, buffers, joining)


def _ignores_rows(user: ir.Operation) -> bool:
    """Whether it means the same for any length of the buffer's last dimension."""
    if user.name == "memref.dim":
        return ix.known(user.operands[1]) in range(ir.MemRefType(user.operands[0].type).rank - 1)
    return user.name == "memref.dealloc"


def _rescale(access: ir.Operation, lanes: int) -> None:
    last = len(access.operands) - 1
    index = access.operands[last]
    with ir.InsertionPoint(access), access.location:
        known = ix.known(index)
        access.operands[last] = ix.value(ix.div(index if known is None else known, lanes))
    if access.name in (LOAD, STORE):
        access.attributes["leadDimension"] = index_attr(Access(access).lead // lanes)


def _retype(buffer: Value, lanes: int) -> None:
    narrow = ir.MemRefType(buffer.type)
    *outer, row = narrow.shape
    vector = ir.VectorType.get([lanes], narrow.element_type)
    buffer.set_type(ir.MemRefType.get([*outer, row // lanes], vector, None, narrow.memory_space))
    allocation = defining_op(buffer)
    if allocation and "alignment" in allocation.attributes:
        stated = ir.IntegerAttr(allocation.attributes["alignment"]).value
        allocation.attributes["alignment"] = integer_attr(max(stated, _VECTOR_BYTES))
