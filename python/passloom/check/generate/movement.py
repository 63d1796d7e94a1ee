"""Programs of the ops that move entries: slices, padding, joins, conversions and insertions."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mlir import ir

from passloom.check.generate.bodies import RandomBody, arithmetic_of
from passloom.check.generate.formats import coo_encoding
from passloom.check.generate.slices import Shaped, partly_dynamic, random_window, reduced, slicing
from passloom.check.generate.tensors import Tensors, is_structured, named_op
from passloom.check.interpreter.arrays import points
from passloom.check.interpreter.storage import axes_of, to_levels
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    constant,
    create,
    emit,
    index_attr,
    integer_attr,
    segments,
)
from passloom_plugin.formats.assembly import empty
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.types import encoding_of, is_sparse, unbatched
from passloom_plugin.sparse.streams.foreach import foreach

_SIZES = {1: (1, 4, 8, 12, 21), 2: (1, 2, 3, 4, 4, 6, 8), 3: (1, 2, 3, 4)}
_MOST_SIDE = 24  # Past this nothing grows, so that a width of 8 bits mostly holds the result.


def movement_program(tensors: Tensors) -> Values:
    dice, mover = tensors.dice, _Mover(tensors)
    rank = dice.weighted({1: 2, 2: 8, 3: 2})
    tensor = mover.parameter([dice.choice(_SIZES[rank]) for _ in range(rank)], 0.9)
    for _ in range(dice.weighted({1: 5, 2: 4, 3: 1})):
        tensor = mover.step(tensor)
    return [*mover.results, tensor.value]


class _Mover:
    def __init__(self, tensors: Tensors) -> None:
        self._tensors, self._dice = tensors, tensors.dice
        self._upstreams = replace(tensors, own_formats=False)
        self._hides = self._dice.chance(0.3)
        """Whether the types leave out their sizes."""
        self.results: Values = []
        """What the steps have computed on the side."""

    def parameter(self, shape: list[int], sparse: float) -> Shaped:
        encoding = self._tensors.encoding(shape, sparse)
        return Shaped(self._tensors.parameter(shape, encoding, hides=self._hides), shape)

    def step(self, source: Shaped) -> Shaped:
        may_grow = max(source.shape) < _MOST_SIDE
        steps = {
            self._slice: 4,
            self._encoded_slice: 2,
            self._insert_slice: 1,
            self._extract: 1,
            self._pad: 3 * may_grow,
            self._join: 4 * may_grow,
            self._convert: 3,
            self._add: 1,
            self._fold: 2,
            self._copy: 1,
            self._insert: 1,
            self._reorder: 1,
        }
        return self._dice.weighted(steps)(source)

    def _type(self, shape: Sequence[int], encoding: Encoding | None) -> ir.Type:
        return self._tensors.type(shape, range(len(shape)) if self._hides else (), encoding)

    def _result_type(self, shape: Sequence[int], sparse: float = 0.8) -> ir.Type:
        return self._type(shape, self._tensors.encoding(shape, sparse, is_result=True))

    # Conversions

    def _converted(self, source: Shaped, encoding: Encoding | None) -> Shaped:
        of = self._type(source.shape, encoding)
        return source._replace(value=emit("sparse_tensor.convert", source.value, to=of))

    def _convert(self, source: Shaped) -> Shaped:
        """Of n:m formats, only its own is sure to hold the source."""
        if is_structured(source.value):
            return self._converted(self._converted(source, None), encoding_of(source.value.type))
        sparse = 0.8 if is_sparse(source.value.type) else 1
        return self._converted(source, self._tensors.encoding(source.shape, sparse, is_result=True))

    def _for_upstream(self, source: Shaped) -> Shaped:
        """Few ops of upstream's sparse dialect take a `#loom.format`."""
        encoding = encoding_of(source.value.type)
        is_own = encoding is not None and not encoding.is_upstreams
        return self._converted(source, encoding.plain) if encoding and is_own else source

    def _reorder(self, source: Shaped) -> Shaped:
        ordered = coo_encoding(self._dice, len(source.shape))
        levels = tuple(replace(each, ordered=False) for each in ordered.levels)
        loose = self._converted(source, replace(ordered, levels=levels))
        sort = self._dice.pick("hybrid_quick_sort", "insertion_sort_stable", "heap_sort")
        algorithm = ir.Attribute.parse(f"#sparse_tensor<SparseTensorSortAlgorithm {sort}>")
        of = self._type(source.shape, ordered)
        value = emit("sparse_tensor.reorder_coo", loose.value, to=of, algorithm=algorithm)
        return source._replace(value=value)

    def _add(self, source: Shaped) -> Shaped:
        other = self.parameter(source.shape, 0.7).value
        blank = self._tensors.initial(self._result_type(source.shape), source.shape, is_read=False)
        name = self._dice.pick("add", "mul")
        return source._replace(value=named_op(name, [source.value, other, blank]))

    # Slices

    def _slice(self, source: Shaped) -> Shaped:
        window = random_window(self._dice, source.shape)
        of = self._result_type(shape := reduced(self._dice, window.sizes, hides=self._hides))
        return Shaped(slicing(self._dice, [source.value], window, of, hides=self._hides), shape)

    def _insert_slice(self, source: Shaped) -> Shaped:
        whole = self._converted(source, None) if is_structured(source.value) else source
        window = random_window(self._dice, source.shape)
        tensors = [
            self.parameter(reduced(self._dice, window.sizes, hides=self._hides), 0.7).value,
            whole.value,
        ]
        value = slicing(self._dice, tensors, window, whole.value.type, hides=self._hides)
        return source._replace(value=value)

    def _encoded_slice(self, source: Shaped) -> Shaped:
        """No function returns one, so another op reads it."""
        dice, source = self._dice, self._for_upstream(source)
        encoding = encoding_of(source.value.type)
        if encoding is None or len(encoding.levels) > len(source.shape):
            return self._slice(source)
        window = random_window(self._dice, source.shape, rises=True)
        sides = (
            f"d{at} : #sparse_tensor<slice({', '.join(dice.pick(str(n), '?') for n in side)})>"
            for at, side in enumerate(zip(*window, strict=True))
        )
        plain = str(self._type(window.sizes, encoding))
        of = ir.Type.parse(re.sub(r"map = \(.*?\)", f"map = ({', '.join(sides)})", plain))
        value = slicing(self._dice, [source.value], window, of, hides=self._hides)
        for name in dice.subset(["offset", "stride"], 0.15):
            at = index_attr(dice.randrange(len(source.shape)))
            self.results.append(emit(f"sparse_tensor.slice.{name}", value, dim=at))
        return dice.pick(self._convert, self._add)(Shaped(value, window.sizes))

    def _extract(self, source: Shaped) -> Shaped:
        at = ix.values([self._dice.randrange(size) for size in source.shape])
        self.results.append(emit("tensor.extract", source.value, *at))
        return source

    # Larger tensors

    def _pad(self, source: Shaped) -> Shaped:
        dice = self._dice
        low, high = ([dice.pick(0, 0, 1, 2) for _ in source.shape] for _ in "lh")
        shape = list(map(sum, zip(low, source.shape, high, strict=True)))
        (static_low, lows), (static_high, highs) = (
            partly_dynamic(dice, each, 0.5 * self._hides) for each in (low, high)
        )
        op = create(
            "tensor.pad",
            [source.value, *lows, *highs],
            [self._result_type(shape)],
            regions=1,
            static_low=static_low,
            static_high=static_high,
            operandSegmentSizes=segments(1, len(lows), len(highs)),
        )
        block = op.regions[0].blocks.append(*[ir.IndexType.get()] * len(shape))
        with ir.InsertionPoint(block):
            fill = constant(self._tensors.element, dice.pick(0, 0, 0, 1))
            varied = self._weighed(fill, list(block.arguments)) if dice.chance(0.2) else fill
            create("tensor.yield", [varied])
        return Shaped(op.result, shape)

    def _join(self, source: Shaped) -> Shaped:
        dice, shape, parts = self._dice, list(source.shape), [source]
        along = dice.randrange(len(shape))
        for _ in range(dice.pick(1, 1, 2)):
            shape[along] = dice.pick(1, 2, 4)
            parts.append(source if dice.chance(0.1) else self.parameter(list(shape), 0.75))
        shape[along] = sum(each.shape[along] for each in parts)
        parts, dimension = dice.shuffled(parts), integer_attr(along)
        if self._hides or dice.chance(0.5):  # The other op takes only static sizes.
            values, of = [each.value for each in parts], self._result_type(shape)
            return Shaped(emit("tensor.concat", *values, to=of, dim=dimension), shape)
        values = [self._for_upstream(each).value for each in parts]
        of = self._type(shape, self._upstreams.encoding(shape, 0.8, is_result=True))
        value = emit("sparse_tensor.concatenate", *values, to=of, dimension=index_attr(along))
        return Shaped(value, shape)

    # One entry at a time

    def _weighed(self, value: Value, at: Values) -> Value:
        """Its product with a number that depends on one of the coordinates."""
        element = self._tensors.element
        if (ops := arithmetic_of(element)).compare is None:
            return value
        factor = RandomBody(self._dice, element, 0).number(self._dice.choice(at))
        return emit(ops.multiply, value, factor)

    def _fold(self, source: Shaped) -> Shaped:
        """Only for a parameter is it certain which zeros are stored, and in which order."""
        element, tensor = self._tensors.element, self._for_upstream(source).value
        is_certain = self._tensors.function.takes(tensor)

        def step(at: Values, value: Value, carried: Values) -> Values:
            total = emit(arithmetic_of(element).add, carried[0], self._weighed(value, at))
            place = self._dice.choice(at)
            return [total, ix.value(ix.add(ix.mul(carried[1], 3), place))]

        totals = foreach(tensor, [constant(element, 0), ix.value(1)], step)
        self.results += totals[: 1 + is_certain]
        return source

    def _copy(self, source: Shaped) -> Shaped:
        """A transpose, entry by entry, into a format that takes them in any order."""
        order = self._dice.shuffled(range(len(source.shape)))
        shape, coo = [source.shape[at] for at in order], coo_encoding(self._dice, len(order))
        levels = tuple(replace(each, ordered=False) for each in coo.levels)

        def step(at: Values, value: Value, carried: Values) -> Values:
            return [emit("tensor.insert", value, carried[0], *(at[each] for each in order))]

        blank = empty(self._type(shape, replace(coo, levels=levels)), shape)
        return _loaded(foreach(self._for_upstream(source).value, [blank], step)[0], shape)

    def _insert(self, source: Shaped) -> Shaped:
        """Some of its elements, in the order of the new format's levels."""
        dice, shape = self._dice, source.shape
        encoding = self._upstreams.encoding(shape, 1, is_result=True)
        assert encoding is not None
        encoding = unbatched(encoding) if encoding.batch_rank else encoding
        tensor = empty(self._type(shape, encoding), shape)
        places = dice.shuffled(points(shape))[: dice.randint(1, 4)]
        for place in sorted(places, key=lambda each: to_levels(axes_of(encoding), each)):
            at = ix.values(place)
            tensor = emit("tensor.insert", emit("tensor.extract", source.value, *at), tensor, *at)
        return _loaded(tensor, shape)


def _loaded(tensor: Value, shape: list[int]) -> Shaped:
    return Shaped(emit("sparse_tensor.load", tensor, hasInserts=ir.UnitAttr.get()), shape)
