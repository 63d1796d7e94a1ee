"""linalg ops with any affine subscripts, and what a plain loop nest makes of them."""

import itertools
import re
from dataclasses import dataclass

import numpy as np

from support.formats import FORMATS, random_array, rank_of, tensor_type

BODIES = {
    "products": (
        "%p = arith.mulf %a, %b : f64 \n %r = arith.addf %acc, %p : f64",
        lambda a, b, acc: acc + a * b,
    ),
    "sums": (
        "%p = arith.subf %a, %b : f64 \n %r = arith.addf %acc, %p : f64",
        lambda a, b, acc: acc + a - b,
    ),
    "max": ("%r = arith.maximumf %acc, %a : f64", lambda a, b, acc: max(acc, a)),
    "min of products": (
        "%p = arith.mulf %a, %b : f64 \n %r = arith.minimumf %acc, %p : f64",
        lambda a, b, acc: min(acc, a * b),
    ),
    "in order": (
        "%p = arith.mulf %a, %b : f64 \n %r = arith.subf %p, %acc : f64",
        lambda a, b, acc: a * b - acc,
    ),
    "overwrite": ("%r = arith.mulf %a, %b : f64", lambda a, b, acc: a * b),
}


@dataclass
class Case:
    """`maps` has the subscripts of two inputs and the result, as in "2 * i + j; j; i"."""

    maps: str
    formats: tuple
    body: str = "products"
    is_blank: bool = False
    attributes: str = ""

    @property
    def subscripts(self):
        terms = self.maps.split(";")
        return [[each.strip() for each in term.split(",") if each.strip()] for term in terms]

    @property
    def loops(self):
        return sorted(set(re.findall(r"\b[a-z]\b", self.maps)))

    def source(self, shapes=None):
        """Without `shapes`, all sizes are dynamic."""
        loops, subscripts = ", ".join(self.loops), self.subscripts
        maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(each)})>" for each in subscripts)
        kinds = ", ".join(
            '"parallel"' if loop in subscripts[2] else '"reduction"' for loop in self.loops
        )
        rank = range(0 if shapes else len(subscripts[2]))
        shapes = shapes or [[None] * len(each) for each in subscripts]
        a, b, result = map(tensor_type, shapes, ["f64"] * 3, self.formats)
        sizes = (
            f"%c{n} = arith.constant {n} : index \n %n{n} = tensor.dim %C, %c{n} : {result} \n"
            for n in rank
        )
        return f"""
        func.func @kernel(%A: {a}, %B: {b}, %C: {result}) -> {result} {{
          {"".join(sizes)}
          %blank = tensor.empty({", ".join(f"%n{n}" for n in rank)}) : {result}
          %result = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
              ins(%A, %B : {a}, {b}) outs({"%blank" if self.is_blank else "%C"} : {result})
              attrs = {{{self.attributes}}} {{
          ^bb0(%a: f64, %b: f64, %acc: f64):
            {BODIES[self.body][0]}
            linalg.yield %r : f64
          }} -> {result}
          return %result : {result}
        }}"""

    def sample(self, random, density):
        """Arguments, and the result that they should give."""
        sizes = {loop: int(random.choice([0, *[1, 2, 3, 4, 5, 7] * 4])) for loop in self.loops}
        for subscripts, name in zip(self.subscripts, self.formats, strict=True):
            sizes |= {each: 4 for each in subscripts if each in sizes and _has_blocks(name)}
        points = itertools.product(*map(range, sizes.values()))
        code = [compile(_in_python(each), "", "eval") for each in self.subscripts]
        places = [
            [eval(each, dict(zip(sizes, point, strict=True))) for each in code] for point in points
        ]
        arrays = []
        for number, (subscripts, name) in enumerate(
            zip(self.subscripts, self.formats, strict=True)
        ):
            step = 4 if _has_blocks(name) else 1
            lasts = np.max([[0] * len(subscripts), *(at[number] for at in places)], axis=0)
            shape = [
                sizes.get(each, (last + random.integers(3)) // step * step + step)
                for each, last in zip(subscripts, lasts, strict=True)
            ]
            arrays.append(random_array(random, shape, "f64", name, density))
        a, b, expected = *arrays[:2], np.array(arrays[2] * (not self.is_blank))
        for in_a, in_b, at in places:
            expected[at] = BODIES[self.body][1](a[in_a], b[in_b], expected[at])
        return arrays, expected


def _has_blocks(name):
    return name is not None and "floordiv" in FORMATS[name]


def _in_python(subscripts):
    text = "".join(f"{each}, " for each in subscripts)
    text = re.sub(r"(\w+) ceildiv (\d+)", r"(-(-\1 // \2))", text)
    return f"({text.replace('floordiv', '//').replace('mod', '%')})"


# No loop is longer than 7, so none of these is negative.
_COMPOUND = [
    *("X + Y", "X + Y", "2 * X + Y", "X + 3 * Y", "3 * X + 2 * Y + 1", "X - Y + 6", "X + Y + Z"),
    *("X", "X", "X + 2", "3 * X", "6 - X", "2", "X floordiv 2", "X mod 3", "X ceildiv 3"),
    *("(X + Y) mod 4", "(X - 5) floordiv 3 + 2 + Y", "(2 * X + Y) floordiv 3 mod 2"),
]


def random_case(random, results=True):
    """With `results`, the result may be sparse."""

    def draw(options):
        return options[random.integers(len(options))]

    def compound():
        names = dict(zip("XYZ", [*random.permutation(loops), draw(loops)], strict=False))
        return re.sub("[XYZ]", lambda match: names[match[0]], draw(_COMPOUND))

    def format_for(subscripts, chance):
        names = [name for name in FORMATS if rank_of(name) == len(subscripts)]
        return draw(names) if names and random.random() < chance else None

    loops = list("ijk"[: random.integers(2, 4)])
    a = [compound() for _ in range(draw([1, 1, 2, 2, 2, 3]))]
    result = list(random.permutation(loops)[: random.integers(len(loops) + 1)])
    while len(result) < 3 and random.random() < 0.2:
        result.insert(random.integers(len(result) + 1), compound())
    b = [loop for loop in random.permutation(loops) if loop not in a + result]
    b += [draw([compound(), draw(loops)])] * (len(b) < 3 and random.random() < 0.5)
    kind = format_for(result, 0.5 * results)
    kind = None if kind == "2:4" else kind
    return Case(
        "; ".join(", ".join(each) for each in (a, b, result)),
        (format_for(a, 1), format_for(b, 0.5), kind),
        draw(["products", "products", *BODIES]),
        is_blank=bool(kind and random.random() < 0.7),
    )
