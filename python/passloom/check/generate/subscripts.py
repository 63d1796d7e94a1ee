"""Programs of one linalg op with affine subscripts, or with results that depend on each other."""

from collections.abc import Sequence
from dataclasses import replace

from mlir import ir

from passloom.check.generate.bodies import RandomBody, arithmetic_of
from passloom.check.generate.tensors import Tensors, named_op
from passloom.check.interpreter.affine_maps import AffineMap
from passloom.check.interpreter.arrays import points
from passloom_plugin.core.building import Value, Values, create, integer
from passloom_plugin.core.linalg import create_generic
from passloom_plugin.core.traversal import body_of
from passloom_plugin.formats.assembly import empty

Subscripts = Sequence[str]

_LOOPS = "ijklm"
_SIZES = {1: (1, 4, 6, 12, 20), 2: (1, 2, 3, 4, 4, 6, 9), 3: (1, 2, 3, 4), 4: (1, 2, 2, 3)}
# The loops a and b end at the indices A and B. The numbers s and t are from 1 to 3.
_INJECTIVE = ("{a} + {s}", "{s} * {a} + {t} - 1", "{A} - {a}", "{s} * ({A} - {a})")
_COMPOUND = (
    *_INJECTIVE,
    *("{a} + {b}", "{s} * {a} + {t} * {b}") * 3,
    *("{a} - {b} + {B}", "{s} - 1", "({B} + 1) * {a} + {b}", "({a} + {b}) mod ({s} + 1)"),
    *("{a} floordiv {s}", "{a} ceildiv {s}", "{a} mod {s}", "({a} + {b}) floordiv {s}"),
)
# The subscripts of the input, the filter and the result, with the stride s and the dilation t.
_NAMED = {
    "conv_1d": "i + j; j; i",
    "conv_2d": "i + k, j + l; k, l; i, j",
    "conv_1d_nwc_wcf": "i, {s} * j + {t} * l, m; l, m, k; i, j, k",
    "depthwise_conv_1d_nwc_wc": "i, {s} * j + {t} * l, k; l, k; i, j, k",
    "pooling_nwc_sum": "i, {s} * j + {t} * l, k; l; i, j, k",
    "pooling_nwc_max": "i, {s} * j + {t} * l, k; l; i, j, k",
    "pooling_nwc_min": "i, {s} * j + {t} * l, k; l; i, j, k",
}


def subscripts_program(tensors: Tensors) -> Values:
    dice, has_order = tensors.dice, arithmetic_of(tensors.element).compare is not None
    if dice.chance(0.2):
        return [_named(tensors, dice.choice([n for n in _NAMED if has_order or "conv" in n]))]
    nest = _Nest(tensors, _LOOPS[: dice.weighted({1: 2, 2: 10, 3: 6, 4: 2})])
    return nest.search() if has_order and dice.chance(0.25) else nest.generic()


def _named(tensors: Tensors, name: str) -> Value:
    dice, pattern = tensors.dice, _NAMED[name]
    steps = {"s": dice.pick(1, 2, 3), "t": dice.pick(1, 2)}
    data, window, result = (each.split(",") for each in pattern.format(**steps).split(";"))
    nest = _Nest(tensors, "".join(each for each in _LOOPS if each in pattern))
    operands = [nest.input(data, 0.85), nest.input(window, 0.5), nest.output(result, is_read=True)]
    attributes = {
        key: ir.Attribute.parse(f"dense<{step}> : tensor<1xi64>")
        for key, step in zip(("strides", "dilations"), steps.values(), strict=True)
    }
    return named_op(name, operands, **(attributes if "{s}" in pattern else {}))


class _Nest:
    """The operands are made to fit the loops."""

    def __init__(self, tensors: Tensors, loops: str) -> None:
        self._tensors, self._dice, self._loops = tensors, tensors.dice, loops
        self._sizes = {each: self._dice.choice(_SIZES[min(len(loops), 4)]) for each in loops}
        self._hides = self._dice.chance(0.35)

    def generic(self) -> Values:
        dice, kept = self._dice, self._kept()
        result = [self._subscript(each, _INJECTIVE, 0.06) for each in kept]
        accumulates = len(kept) < len(self._loops) or dice.chance(0.25)
        output = self.output(result, is_read=accumulates or result != kept)
        op, elements = self._op(kept, 0.55, [result], [output])
        body, total = self._body(), body_of(op).arguments[-1]
        with ir.InsertionPoint(body_of(op)):
            term = body.term(dice.shuffled(elements))
            create("linalg.yield", [body.accumulate(total, term) if accumulates else term])
        return list(op.results)

    def search(self) -> Values:
        """An argmax, or the like."""
        dice, kept = self._dice, self._kept()
        places = replace(self._tensors, element=dice.pick(integer(32), integer(64)))
        outputs = [self.output(kept, is_read=True, tensors=each) for each in (None, places)]
        op, elements = self._op(kept, dice.pick(0, 0.4), [kept, kept], outputs)
        with ir.InsertionPoint(body_of(op)):
            create("linalg.yield", self._body().best(elements, *list(body_of(op).arguments)[-2:]))
        return dice.subset(op.results, 0.9) or list(op.results)

    def input(self, subscripts: Subscripts, sparse: float) -> Value:
        shape = self._shape(subscripts)
        encoding = self._tensors.encoding(shape, sparse)
        return self._tensors.parameter(shape, encoding, hides=self._hides)

    def output(
        self, subscripts: Subscripts, *, is_read: bool, tensors: Tensors | None = None
    ) -> Value:
        tensors, shape = tensors or self._tensors, self._shape(subscripts)
        encoding = tensors.encoding(shape, 0.4, is_result=True)
        if self._dice.chance(0.3):
            return tensors.parameter(shape, encoding, hides=self._hides)
        of = tensors.type(shape, range(len(shape)) if self._hides else (), encoding)
        return tensors.initial(of, shape, is_read=is_read)

    def _op(
        self, kept: Subscripts, compound: float, results: list[Subscripts], outputs: Values
    ) -> tuple[ir.Operation, Values]:
        """With the elements that its body reads. `compound` is the share of such subscripts."""
        dice, maps = self._dice, list[Subscripts]()
        for _ in range(dice.weighted({1: 6, 2: 4, 3: 1})):
            rank = dice.weighted({1: 4, 2: 8, 3: 1})
            loops = dice.choices(self._loops, k=rank) if compound else dice.shuffled(self._loops)
            maps.append([self._subscript(each, _COMPOUND, compound) for each in loops[:rank]])
        inputs = [self.input(each, 0.6 if number else 0.9) for number, each in enumerate(maps)]
        read = len(inputs)
        # Some operand must give each loop its size: a filter, or the window of a pooling.
        plain = {loop for each in maps + results for loop in self._function(each).plain}
        if window := [each for loop, each in enumerate(self._loops) if loop not in plain]:
            maps.append(window)
            shape, is_filter = self._shape(window), dice.chance(0.65)
            blank = self._tensors.type(shape, (), None)
            inputs.append(self.input(window, 0.5) if is_filter else empty(blank, shape))
            read += is_filter
        op = create_generic(
            [*inputs, *outputs],
            [self._map(each) for each in maps + results],
            ("parallel" if each in kept else "reduction" for each in self._loops),
            len(outputs),
        )
        return op, list(body_of(op).arguments)[:read]

    def _kept(self) -> list[str]:
        kept = self._dice.subset(self._loops, 0.6)
        return self._dice.shuffled(kept) if self._dice.chance(0.2) else kept

    def _body(self) -> RandomBody:
        return RandomBody(self._dice, self._tensors.element, len(self._loops))

    def _subscript(self, a: str, patterns: Sequence[str], chance: float) -> str:
        dice = self._dice
        b = dice.choice(self._loops.replace(a, "") or a)
        numbers = {"s": dice.pick(1, 2, 2, 3), "t": dice.pick(1, 1, 2, 3)}
        ends = {"A": self._sizes[a] - 1, "B": self._sizes[b] - 1}
        return (
            dice.choice(patterns).format(a=a, b=b, **numbers, **ends) if dice.chance(chance) else a
        )

    def _map(self, subscripts: Subscripts) -> ir.Attribute:
        loops, results = ", ".join(self._loops), ", ".join(subscripts)
        return ir.Attribute.parse(f"affine_map<({loops}) -> ({results})>")

    def _function(self, subscripts: Subscripts) -> AffineMap:
        return AffineMap.of(ir.AffineMapAttr(self._map(subscripts)).value)

    def _shape(self, subscripts: Subscripts) -> list[int]:
        """Where the subscript is no loop, a dimension may be longer than the loops reach."""
        function = self._function(subscripts)
        reached = zip(*map(function, points(list(self._sizes.values()))), strict=True)
        return [
            max(indices) + 1 + (self._dice.pick(0, 0, 1, 2) if loop is None else 0)
            for indices, loop in zip(reached, function.plain, strict=True)
        ]
