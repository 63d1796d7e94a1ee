"""A masked tile in which a lane may be a short vector, as a row of a dense matrix is."""

from mlir import ir

from passloom_plugin.core.building import Value, Values, emit
from passloom_plugin.schedule.cpu.masked_tile import MaskedTile


class WideTile(MaskedTile):
    """The lanes' vectors lie end to end in one. Each is padded to a power of two, as LLVM takes
    other vectors apart."""

    def _copy(self, op: ir.Operation) -> None:
        if op.name == "vector.broadcast" and op.result in self._lanes.varying:
            (lanes,) = self._spread(op.operands[0])
            self._per_lane[op.result] = [self._repeated(lanes, self._types(op.result)[0])]
        elif op.name == "arith.select" and op.operands[0] in self._lanes.varying:
            mask, *sides = (self._spread(each)[0] for each in op.operands)
            self._per_lane[op.result] = [self._select(mask, *sides)]
        else:
            super()._copy(op)

    def _select(self, mask: Value, then: Value, otherwise: Value) -> Value:
        return super()._select(self._repeated(mask, then.type), then, otherwise)

    def _repeated(self, lanes: Value, like: ir.Type) -> Value:
        """Each element, as often as makes the length of `like`."""
        times = _length(like) // _length(lanes.type)
        return _shuffled(lanes, lanes, [n // times for n in range(_length(like))])

    def _types(self, value: Value) -> list[ir.Type]:
        if value not in self._lanes.varying or not isinstance(value.type, ir.VectorType):
            return super()._types(value)
        return [ir.VectorType.get([self._width * len(_padded(value))], value.type.element_type)]

    def _each_lane(self, value: Value) -> Values:
        if value not in self._per_lane or not isinstance(value.type, ir.VectorType):
            return super()._each_lane(value)
        (whole,), step = self._per_lane[value], len(_padded(value))
        firsts = range(0, self._width * step, step)
        return [_shuffled(whole, whole, list(range(n, n + _length(value.type)))) for n in firsts]

    def _spread(self, value: Value) -> Values:
        if value in self._per_lane or not isinstance(value.type, ir.VectorType):
            return super()._spread(value)
        pieces = [_shuffled(each, each, _padded(value)) for each in self._each_lane(value)]
        while len(pieces) > 1:
            both = list(range(2 * _length(pieces[0].type)))
            pieces = [
                _shuffled(*pair, both) for pair in zip(pieces[::2], pieces[1::2], strict=True)
            ]
        return pieces


def _length(vector: ir.Type) -> int:
    return ir.VectorType(vector).shape[0]


def _padded(vector: Value) -> list[int]:
    """Its elements' numbers, with the last repeated."""
    length = _length(vector.type)
    return [min(n, length - 1) for n in range(1 << (length - 1).bit_length())]


def _shuffled(first: Value, second: Value, picks: list[int]) -> Value:
    return emit("vector.shuffle", first, second, mask=ir.DenseI64ArrayAttr.get(picks))
