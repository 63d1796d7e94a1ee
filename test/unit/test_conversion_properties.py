"""Random control flow over converted types, against the same computation in plain Python."""

import itertools
import random

import pytest

from support.converting import converted, results_of

LENGTHS = {"i64": 1, "tuple<>": 0, "vector<1xi64>": 1, "vector<2xi64>": 2, "vector<3xi64>": 3}


def listed(values):
    return ", ".join(name for name, _ in values)


def types(values):
    return ", ".join(of for _, of in values)


def typed(values):
    return f"{listed(values)} : {types(values)}"


def declared(values):
    return ", ".join(f"{name}: {of}" for name, of in values)


def assign(state, targets, sources):
    numbers = [state[name] for name, _ in sources]
    state.update(zip((name for name, _ in targets), numbers, strict=True))


class Body:
    """Lines of text, and steps that do the same to a dictionary from names to tuples."""

    def __init__(self, program, scope, depth):
        self.program, self.dice = program, program.dice
        self.scope, self.depth, self.lines, self.steps = list(scope), depth, [], []
        self.total = scope[0][0]

    def __call__(self, state):
        for step in self.steps:
            step(state)

    def __str__(self):
        return "\n".join(self.lines)

    def define(self, of, text, compute):
        (value,) = self.program.fresh([of])
        self.lines.append(f"{value[0]} = {text}")
        self.steps.append(lambda state: state.update({value[0]: compute(state)}))
        if of in LENGTHS:
            self.scope.append(value)
        return value[0]

    def constant(self, number, of="i64"):
        return self.define(of, f"arith.constant {number} : {of}", lambda _: (number,))

    def pick(self, of):
        if of == "i64":
            return self.hashed()
        names = [name for name, other in self.scope if other == of]
        if names and self.dice.random() < 0.7:
            return self.dice.choice(names[-4:])
        if of == "tuple<>":
            return self.define(of, "ub.poison : tuple<>", lambda _: ())
        parts = [self.hashed() for _ in range(LENGTHS[of])]
        text = f"vector.from_elements {', '.join(parts)} : {of}"
        return self.define(of, text, lambda state: tuple(state[part][0] for part in parts))

    def picks(self, values):
        return [(self.pick(of), of) for _, of in values]

    def hashed(self):
        a = self.total
        factor = self.constant(2 * self.dice.randrange(1000) + 1)
        text = f"arith.muli {a}, {factor} : i64"
        return self.define("i64", text, lambda s: (s[a][0] * s[factor][0] % 2**64,))

    def add(self, of, a, b):
        def compute(state):
            return tuple((x + y) % 2**64 for x, y in zip(state[a], state[b], strict=True))

        return self.define(of, f"arith.addi {a}, {b} : {of}", compute)

    def absorb(self, values):
        """Makes `total` depend on each number of `values`."""
        for name, of in values:
            for at in range(LENGTHS[of]):
                number = name if of == "i64" else self.element(name, of, at)
                self.total = self.add("i64", self.hashed(), number)
        self.scope += values

    def element(self, name, of, at):
        text = f"vector.extract {name}[{at}] : i64 from {of}"
        return self.define("i64", text, lambda state: (state[name][at],))

    def below(self, limit):
        a = self.hashed()
        bound = self.constant(limit)
        text = f"arith.remui {a}, {bound} : i64"
        return self.define("i64", text, lambda state: (state[a][0] % limit,))

    def less(self, a, b):
        return self.define("i1", f"arith.cmpi ult, {a}, {b} : i64", lambda s: s[a] < s[b])

    def condition(self):
        return self.less(self.below(3), self.below(5))

    def nested(self, arguments, results):
        """A random body, and the values that it ends with."""
        body = Body(self.program, self.scope, self.depth + 1)
        body.absorb(arguments)
        body.fill()
        return body, body.picks(results)

    def fill(self):
        kinds = [self.select, self.sum]
        if self.depth < 3:
            kinds += [self.loop, self.repeat, self.choose, self.branch, self.call] * 2
        for _ in range(self.dice.randint(1, 3 if self.depth == 0 else 1)):
            self.dice.choice(kinds)()

    def finish(self, results, text, step):
        self.lines.append(f"{listed(results)} = {text}")
        self.steps.append(step)
        self.absorb(results)

    def sum(self):
        of = self.dice.choice([of for of in LENGTHS if LENGTHS[of]])
        self.add(of, self.pick(of), self.pick(of))

    def select(self):
        results = self.program.some()[:1]
        test, yes, no = self.condition(), self.picks(results), self.picks(results)
        text = f"arith.select {test}, {listed(yes + no)} : {types(results)}"
        self.finish(results, text, lambda s: assign(s, results, yes if s[test] else no))

    def loop(self):
        results = self.program.some()
        carried, (counter,) = self.program.like(results), self.program.fresh(["i64"])
        start, stop, zero, one = self.picks(results), self.below(4), *map(self.constant, (0, 1))
        body, yielded = self.nested([counter, *carried], results)

        def step(state):
            assign(state, carried, start)
            for number in range(state[stop][0]):
                state[counter[0]] = (number,)
                body(state)
                assign(state, carried, yielded)
            assign(state, results, carried)

        pairs = ", ".join(f"{a} = {b}" for (a, _), (b, _) in zip(carried, start, strict=True))
        text = f"""scf.for {counter[0]} = {zero} to {stop} step {one} iter_args({pairs})
            -> ({types(results)}) : i64 {{ {body} scf.yield {typed(yielded)} }}"""
        self.finish(results, text, step)

    def repeat(self):
        """The two regions of the `scf.while` take different types."""
        first, second = ([*self.program.fresh(["i64"]), *self.program.some()] for _ in range(2))
        results, stop, one = self.program.like(second), self.below(3), self.constant(1)
        start = [(self.constant(0), "i64"), *self.picks(first[1:])]
        before, passed = self.nested(first, second[1:])
        after, yielded = self.nested(second, first[1:])
        test, passed = before.less(first[0][0], stop), [first[0], *passed]
        yielded = [(after.add("i64", second[0][0], one), "i64"), *yielded]

        def step(state):
            assign(state, first, start)
            before(state)
            while state[test]:
                assign(state, second, passed)
                after(state)
                assign(state, first, yielded)
                before(state)
            assign(state, results, passed)

        pairs = ", ".join(f"{a} = {b}" for (a, _), (b, _) in zip(first, start, strict=True))
        text = f"""scf.while ({pairs}) : ({types(first)}) -> ({types(second)})
            {{ {before} scf.condition({test}) {typed(passed)} }}
            do {{ ^body({declared(second)}): {after} scf.yield {typed(yielded)} }}"""
        self.finish(results, text, step)

    def choose(self):
        results, is_switch = self.program.some(), self.dice.random() < 0.5
        if is_switch:
            number = self.below(3)
            cast = f"arith.index_cast {number} : i64 to index"
            key = self.define("index", cast, lambda state: state[number][0])
        else:
            key = self.condition()
        cases = [self.nested([], results) for _ in range(2 + is_switch)]
        regions = [f"{{ {body} scf.yield {typed(yielded)} }}" for body, yielded in cases]

        def step(state):
            body, yielded = cases[state[key]]
            body(state)
            assign(state, results, yielded)

        if is_switch:
            arms = "case 0 {} case 1 {} default {}".format(*regions)
            text = f"scf.index_switch {key} -> {types(results)} {arms}"
        else:
            text = f"scf.if {key} -> ({types(results)}) {regions[1]} else {regions[0]}"
        self.finish(results, text, step)

    def branch(self):
        """Blocks that join in one. The last is unreachable."""
        results, is_switch = self.program.some(), self.dice.random() < 0.5
        key = self.below(3) if is_switch else self.condition()
        arguments = [self.program.some() for _ in range(3 + is_switch)]
        passed, joined = list(map(self.picks, arguments)), self.program.like(results)
        blocks = [self.nested(each, results) for each in arguments]
        targets = [f"^b{n}({typed(values)})" for n, values in enumerate(passed)]

        def step(state):
            at = state[key][0] if is_switch else state[key]
            assign(state, arguments[at], passed[at])
            blocks[at][0](state)
            assign(state, results, blocks[at][1])

        if is_switch:
            text = "cf.switch {0} : i64, [default: {3}, 0: {1}, 1: {2}]".format(key, *targets)
        else:
            text = f"cf.cond_br {key}, {targets[1]}, {targets[0]}"
        for n, (body, yielded) in enumerate(blocks):
            text += f"\n^b{n}({declared(arguments[n])}): {body} cf.br ^join({typed(yielded)})"
        text += f"\n^join({declared(joined)}): scf.yield {typed(joined)}"
        self.finish(results, f"scf.execute_region -> ({types(results)}) {{ {text} }}", step)

    def call(self):
        results, parameters = self.program.some(), self.program.fresh(["i64"]) + self.program.some()
        passed, name = self.picks(parameters), f"@f{next(self.program.numbers)}"
        body, returned = Body(self.program, parameters[:1], self.depth).nested(parameters, results)
        self.program.define(name, parameters, body, returned)

        def step(state):
            assign(state, parameters, passed)
            body(state)
            assign(state, results, returned)

        signature, text = f"({types(passed)}) -> ({types(results)})", f"func.call {name}"
        if self.dice.random() < 0.5:
            callee = self.define(signature, f"func.constant {name} : {signature}", lambda _: None)
            text = f"func.call_indirect {callee}"
        self.finish(results, f"{text}({listed(passed)}) : {signature}", step)


class Program:
    def __init__(self, seed):
        self.dice, self.numbers, self.text = random.Random(seed), itertools.count(), ""
        self.parameters = self.fresh(["i64"])
        self.body = Body(self, self.parameters, 0)
        self.body.fill()
        self.result = self.body.total
        self.define("@main", self.parameters, self.body, [(self.result, "i64")])

    def fresh(self, types):
        return [(f"%v{next(self.numbers)}", of) for of in types]

    def like(self, values):
        return self.fresh(of for _, of in values)

    def some(self):
        return self.fresh(self.dice.choices(list(LENGTHS), k=self.dice.randint(1, 3)))

    def define(self, name, parameters, body, returned):
        self.text += f"""func.func {name}({declared(parameters)}) -> ({types(returned)})
            {{ {body} return {typed(returned)} }}\n"""

    def answer(self, argument):
        self.body(state := {self.parameters[0][0]: (argument,)})
        return state[self.result][0]


@pytest.mark.parametrize("seed", range(60))
def test_random_control_flow_computes_the_same(seed):
    program, arguments = Program(seed), range(1, 40, 3)
    module = converted(program.text, illegal=["vector", "ub"])
    assert not any(word in str(module) for word in ("vector<", "tuple<"))
    assert results_of(module, arguments) == list(map(program.answer, arguments))
