"""On integers of three bits, the prover agrees with trying every input.

PROVE_PROGRAMS sets how many random programs get a random change.
"""

import itertools
import os
import random

from passloom.check import Bounds
from passloom.check.interpreter import UndefinedBehaviourError
from passloom.check.prove.outcomes import Counterexample, Proof
from passloom.check.prove.proving import prove
from passloom.check.survey import survey
from passloom.pipeline.source import Source
from support.interpreting import program
from support.rewrites import Rewrite

PROGRAMS = int(os.environ.get("PROVE_PROGRAMS", "30"))
PLAIN = "addi subi muli andi ori xori maxsi minui shli shrsi shrui divsi remsi remui floordivsi"
STEPS = [
    *(f"R = {name} A, B" for name in PLAIN.split()),
    *(f"R = {name} A, B overflow<{flag}>" for name in ("addi", "muli") for flag in ("nsw", "nuw")),
    *(
        f"%cR = arith.cmpi {test}, %A, %B : T; R = select %cR, A, C"
        for test in ("slt", "eq", "uge")
    ),
    """%cR = arith.cmpi ne, %A, %B : T
    %R = scf.if %cR -> T { %q = arith.ceildivui %C, %B : T; scf.yield %q : T } else {
    scf.yield %C : T }""",
    """%R = scf.for %i = %A to %B step %one iter_args(%s = %C) -> T : T {
    %t = arith.addi %s, %i : T; scf.yield %t : T }""",
    """%iR = arith.index_castui %A : T to index; memref.store %B, %m[%iR] : memref<6xT>
    %jR = arith.index_castui %C : T to index; %R = memref.load %m[%jR] : memref<6xT>""",
]
START = "%one = arith.constant 1 : T; z = addi 2, 0; %m = memref.alloca() : memref<6xT>"


def step(dice, name, known):
    text = dice.choice(STEPS).replace("R", name)
    for letter in "ABC":
        text = text.replace(letter, dice.choice(known))
    return text


def outcome(code, arguments):
    try:
        return code.run("f", arguments).results
    except UndefinedBehaviourError:
        return None


def test_a_proof_exactly_if_no_input_differs():
    outcomes = []
    for seed in range(PROGRAMS):
        dice, names = random.Random(seed), "xyzabdr"
        steps = [step(dice, names[at], names[:at]) for at in range(3, len(names))]
        changed, at = list(steps), dice.randrange(len(steps))
        changed[at] = step(dice, names[3 + at], names[: 3 + at])
        texts = [
            Rewrite("i3", "", "", "%x: T, %y: T").function(";".join([START, *each, "r"]))
            for each in (steps, changed)
        ]
        before, after = map(program, texts)
        meanings = {x: outcome(before, x) for x in itertools.product(range(-4, 4), repeat=2)}
        wrong = {x for x, result in meanings.items() if result and result != outcome(after, x)}
        old, new = (survey(Source.of(each), None, frozenset()) for each in texts)
        (function,) = old.functions
        found = prove(old.program, new.program, function.signature, [], Bounds(), function.traits)
        outcomes.append(type(found))
        if wrong:
            assert tuple(map(int, found.arguments)) in wrong, texts
        else:
            assert isinstance(found, Proof) == any(meanings.values()), texts
            assert not isinstance(found, Proof) or found.is_total
    assert min(outcomes.count(Proof), outcomes.count(Counterexample)) > PROGRAMS // 10
