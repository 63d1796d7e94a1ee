"""Programs that set, pass around and read storage specifiers."""

from collections.abc import Callable

from mlir import ir

from passloom.check.generate.dice import Dice
from passloom.check.generate.formats import Freedom, random_encoding
from passloom.check.generate.function import FunctionBuilder
from passloom.check.generate.statements import Scope
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, emit, index_attr, segments
from passloom_plugin.core.control import branch, for_loop, while_loop
from passloom_plugin.formats.assembly import SIZE_KEYWORDS
from passloom_plugin.formats.layout import layout_of
from passloom_plugin.formats.types import sparse_type, specifier_kind_attribute, specifier_type

_PREFIX = "sparse_tensor.storage_specifier"
_Field = dict[str, ir.Attribute]
"""The attributes with which a get or a set names a size."""


def specifier_program(dice: Dice, function: FunctionBuilder) -> Values:
    """Returns every size of the last specifier."""
    shape = [dice.pick(4, 6, 12) for _ in range(dice.weighted({1: 1, 2: 4, 3: 2}))]
    encoding = random_encoding(dice, shape, Freedom())
    level_sizes = [_field("lvl_sz", level) for level in range(len(encoding.levels))]
    buffer_sizes = [
        _field(SIZE_KEYWORDS[field.kind], *field.levels[:1]) for field in layout_of(encoding).fields
    ]
    scope = Scope(dice, function)
    scope.add([function.parameter(ir.IndexType.get()) for _ in range(2)])
    of = specifier_type(sparse_type(shape, ir.F64Type.get(), encoding))
    specifier = emit(f"{_PREFIX}.init", to=of)
    for number, field in enumerate(level_sizes, start=1):  # `init` leaves them undefined.
        specifier = emit(f"{_PREFIX}.set", specifier, ix.value(10 * number), to=None, **field)

    traffic = _Traffic(dice, function, level_sizes + buffer_sizes)
    for _ in range(dice.randint(2, 4)):
        specifier = traffic.step(scope, specifier, depth=2)
    if dice.chance(0.3):
        return traffic.sizes_after_a_branch(scope, specifier)
    return traffic.sizes(specifier)


def _field(keyword: str, level: int | None = None) -> _Field:
    where = {} if level is None else {"level": index_attr(level)}
    return {"specifierKind": specifier_kind_attribute(keyword), **where}


class _Traffic:
    def __init__(self, dice: Dice, function: FunctionBuilder, fields: list[_Field]) -> None:
        self._dice, self._function, self._fields = dice, function, fields

    def sizes(self, specifier: Value) -> Values:
        return [emit(f"{_PREFIX}.get", specifier, to=None, **field) for field in self._fields]

    def step(self, scope: Scope, specifier: Value, depth: int) -> Value:
        """A changed specifier, which may have come through `depth` nested ops."""
        if depth == 0 or self._dice.chance(0.4):
            return self._set(scope, specifier)

        def inner(scope: Scope, specifier: Value) -> Value:
            return self.step(scope.nested(), specifier, depth - 1)

        through = self._dice.pick(self._if, self._select, self._for, self._while, self._call)
        return through(scope, specifier, inner)

    def sizes_after_a_branch(self, scope: Scope, specifier: Value) -> Values:
        """Ends the entry block."""
        detour, end = (self._function.new_block([specifier.type]) for _ in range(2))
        operands = [scope.condition(), specifier, self._set(scope, specifier)]
        counts = {"operandSegmentSizes": segments(1, 1, 1)}
        ir.Operation.create("cf.cond_br", [], operands, counts, successors=[detour, end])
        with ir.InsertionPoint(detour):
            changed = self.step(scope.nested(), detour.arguments[0], depth=1)
            ir.Operation.create("cf.br", [], [changed], successors=[end])
        with ir.InsertionPoint(end):
            return self.sizes(end.arguments[0])

    def _set(self, scope: Scope, specifier: Value) -> Value:
        source, target = (self._dice.choice(self._fields) for _ in range(2))
        size = emit(f"{_PREFIX}.get", specifier, to=None, **source)
        if self._dice.chance(0.15):
            create("vector.print", [size])
        changed = ix.add(ix.add(size, scope.pick(size.type)), self._dice.randint(0, 3))
        scope.add([size])
        return emit(f"{_PREFIX}.set", specifier, ix.value(changed), to=None, **target)

    def _if(self, scope: Scope, specifier: Value, inner: Callable[[Scope, Value], Value]) -> Value:
        return branch(
            scope.condition(),
            [specifier.type],
            lambda: [inner(scope, specifier)],
            lambda: [inner(scope, specifier) if self._dice.chance(0.5) else specifier],
        )[0]

    def _select(
        self, scope: Scope, specifier: Value, inner: Callable[[Scope, Value], Value]
    ) -> Value:
        return emit("arith.select", scope.condition(), inner(scope, specifier), specifier)

    def _for(self, scope: Scope, specifier: Value, inner: Callable[[Scope, Value], Value]) -> Value:
        def body(counter: Value, carried: Values) -> Values:
            return [inner(scope.nested([counter]), carried[0]), carried[0]]

        count = ix.rem(scope.pick(ir.IndexType.get()), 4)
        return self._dice.choice(for_loop(0, count, [specifier, specifier], body))

    def _while(
        self, scope: Scope, specifier: Value, inner: Callable[[Scope, Value], Value]
    ) -> Value:
        def body(state: Values) -> Values:
            return [ix.value(ix.add(state[0], 1)), inner(scope.nested(state[:1]), state[1])]

        return while_loop([ix.value(0), specifier], lambda state: ix.less(state[0], 2), body)[1]

    def _call(self, scope: Scope, specifier: Value, _: Callable[[Scope, Value], Value]) -> Value:
        helper = self._function.helper()

        def body() -> Values:
            inside = Scope(self._dice, helper)
            inside.add([helper.parameter(ir.IndexType.get())])
            return [self._set(inside, helper.parameter(specifier.type))]

        helper.define(body)
        return helper.call([scope.pick(ir.IndexType.get()), specifier])[0]
