"""Random `iterate` and `coiterate` programs against loops in plain Python.

Each program folds what it visits into an order-sensitive checksum.
"""

import itertools
import re

import numpy as np
import pytest
from scipy import sparse

from support.eager import compile_eagerly
from support.formats import CUBES, FORMATS, MATRICES, encoding, random_array, rank_of, tensor_type


def mix(checksum, *numbers):
    for number in numbers:
        checksum = (checksum * 31 + int(number)) % 2**64
    return checksum


class Writer:
    def __init__(self):
        self.lines, self.names = ["%c31 = arith.constant 31 : i64"], itertools.count()

    def name(self):
        return f"%v{next(self.names)}"

    def op(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def mix(self, checksum, number, is_index=False):
        number = self.op(f"arith.index_cast {number} : index to i64") if is_index else number
        return self.op(
            f"arith.addi {self.op(f'arith.muli {checksum}, %c31 : i64')}, {number} : i64"
        )

    def function(self, types, result):
        parameters = ", ".join(f"%T{number}: {of}" for number, of in enumerate(types))
        body = "\n".join([*self.lines, f"return {result} : i64"])
        return f"func.func @kernel({parameters}, %seed: i64) -> i64 {{\n{body}\n}}"


def over(kind, attribute, first, stop):
    return f"!sparse_tensor.{kind}<{attribute}, lvls = {first} to {stop}>"


def levels_of(name):
    """For each level: its dimension, `floordiv` or `mod`, the block size, and its format."""
    return re.findall(r"([ijk])(?: (floordiv|mod) (\d))? : (\w+)", FORMATS[name])


def stored_entries(array, name):
    """The level coordinates at which `name` stores a value, each prefix included, in order."""
    levels = levels_of(name)

    def coordinate(point, dimension, kind, block, _):
        at = point["ijk".index(dimension)]
        return at if not kind else at // int(block) if kind == "floordiv" else at % int(block)

    values = {
        tuple(coordinate(point, *level) for level in levels): array[point]
        for point in np.ndindex(array.shape)
    }
    prefixes = [[()]]
    for depth, (dimension, kind, block, layout) in enumerate(levels):
        size = array.shape["ijk".index(dimension)]
        size = size if not kind else size // int(block) if kind == "floordiv" else int(block)
        used = {point[: depth + 1] for point, value in values.items() if value}
        prefixes.append([])
        for parent in prefixes[depth]:
            children = [(*parent, at) for at in range(size)]
            if layout == "structured":
                children = sorted(sorted(children, key=lambda child: child not in used)[:2])
            elif layout not in ("dense", "batch"):
                children = [child for child in children if child in used]
            prefixes[-1] += children
    return prefixes, values


@pytest.mark.parametrize("name", [*MATRICES, *CUBES])
@pytest.mark.parametrize("seed", range(4))
def test_nests(name, seed):
    random = np.random.default_rng([seed, *name.encode()])
    count, width = len(levels_of(name)), int(random.choice([0, 8, 32]))
    depth = count if random.random() < 0.7 else int(random.integers(1, count + 1))
    cuts = [0, *(level for level in range(1, depth) if random.random() < 0.6), depth]
    used = [level for level in range(depth) if random.random() < 0.5]
    attribute, tensor = (
        encoding(name, width),
        tensor_type([None] * rank_of(name), "i64", name, width),
    )
    writer = Writer()

    def nest(cuts, parent, checksum):
        if len(cuts) == 1:
            for level in used:
                checksum = writer.mix(checksum, f"%at{level}", is_index=True)
            if depth < count:
                return writer.mix(checksum, "%c31")
            value = f"sparse_tensor.extract_value %T0 at {parent[0]} : {tensor}, {parent[1]}"
            return writer.mix(checksum, writer.op(value))
        first, stop = cuts[:2]
        space_type, iterator, carried = (
            over("iter_space", attribute, first, stop),
            writer.name(),
            writer.name(),
        )
        at, parent_type = (f"at {parent[0]}", f", {parent[1]}") if parent else ("", "")
        space = writer.op(
            f"sparse_tensor.extract_iteration_space %T0 {at} lvls = {first} to {stop}"
            f" : {tensor}{parent_type} -> {space_type}"
        )
        names = ", ".join(f"%at{level}" if level in used else "_" for level in range(first, stop))
        result = writer.op(
            f"sparse_tensor.iterate {iterator} in {space} at({names})"
            f" iter_args({carried} = {checksum}) : {space_type} -> i64 {{"
        )
        inner = nest(cuts[1:], (iterator, over("iterator", attribute, first, stop)), carried)
        writer.lines.append(f"sparse_tensor.yield {inner} : i64 }}")
        return result

    source = writer.function([tensor], nest(cuts, None, "%seed"))
    kernel = compile_eagerly(source, collapse=seed % 2 == 0)
    for density in (0.3, 0.05, 1, 0):
        shape = random.choice([4, 8] if rank_of(name) == 2 else [1, 3, 5], rank_of(name))
        array = random_array(random, shape, "i64", name, density)
        prefixes, values = stored_entries(array, name)
        expected = 1
        for point in prefixes[depth]:
            expected = mix(expected, *(point[level] for level in used), values.get(point, 31))
        assert int(kernel(array, 1)) % 2**64 == expected, source


ROW_MAJOR = ["csr", "dcsr", "coo", "coo-aos", "loose", "rows", "dense", "batch"]


@pytest.mark.parametrize("seed", range(40))
def test_coiteration(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(1, 4))
    names = list(
        random.choice(ROW_MAJOR if seed % 2 else ["vector", "vector", "full-vector"], count)
    )
    rank = rank_of(names[0])
    subsets = [{n for n in range(count) if mask >> n & 1} for mask in random.permutation(2**count)]
    cases = subsets[: random.integers(1, len(subsets) + 1)]
    if rank == 2:
        cases = [case for case in cases if case] or [set(range(count))]
    tensors = [tensor_type([None] * rank, "i64", name) for name in names]
    spaces = [over("iter_space", encoding(name), 0, rank) for name in names]

    writer = Writer()
    extract = f"sparse_tensor.extract_iteration_space %T{{}} lvls = 0 to {rank} : {{}} -> {{}}"
    operands = [writer.op(extract.format(n, tensors[n], spaces[n])) for n in range(count)]
    coordinates = [f"%at{level}" for level in range(rank)]
    result = writer.op(
        f"sparse_tensor.coiterate ({', '.join(operands)}) at({', '.join(coordinates)})"
        f" iter_args(%sum = %seed) : ({', '.join(spaces)}) -> i64"
    )
    for number, case in enumerate(cases):
        writer.lines.append(
            f"case {', '.join(f'%it{n}' if n in case else '_' for n in range(count))} {{"
        )
        checksum = writer.mix("%sum", writer.op(f"arith.constant {number} : i64"))
        for coordinate in coordinates:
            checksum = writer.mix(checksum, coordinate, is_index=True)
        for n in sorted(case):
            iterator = over("iterator", encoding(names[n]), 0, rank)
            value = f"sparse_tensor.extract_value %T{n} at %it{n} : {tensors[n]}, {iterator}"
            checksum = writer.mix(checksum, writer.op(value))
        writer.lines.append(f"sparse_tensor.yield {checksum} : i64 }}")
    source = writer.function(tensors, result)
    kernel = compile_eagerly(source)

    for density in (0.5, 0.5, 0.1, 1, 0):
        shapes = random.integers(1, 9, (count, rank))
        if seed % 4 < 2:
            shapes[:] = shapes[0]
        arrays = [
            random_array(random, shape, "i64", name, density)
            for shape, name in zip(shapes, names, strict=True)
        ]
        stored = [stored_entries(*each)[0][-1] for each in zip(arrays, names, strict=True)]
        expected = 1
        for point in np.ndindex(*shapes.max(axis=0)):
            present = {n for n in range(count) if point in stored[n]}
            is_lattice = set(range(count)) in cases
            fitting = [case for case in cases if case == present or (is_lattice and case < present)]
            if fitting:
                case = max(fitting, key=len)
                values = (arrays[n][point] for n in sorted(case))
                expected = mix(expected, cases.index(case), *point, *values)
        assert int(kernel(*arrays, 1)) % 2**64 == expected, source


def test_a_short_dense_space_does_not_make_a_long_sparse_one_count():
    names = ["vector", "full-vector"]
    tensors = [tensor_type([None], "i64", name) for name in names]
    spaces = [over("iter_space", encoding(name), 0, 1) for name in names]
    writer = Writer()
    extract = "sparse_tensor.extract_iteration_space %T{} lvls = 0 : {} -> {}"
    operands = [writer.op(extract.format(n, tensors[n], spaces[n])) for n in range(2)]
    result = writer.op(
        f"sparse_tensor.coiterate ({', '.join(operands)}) at(%at) iter_args(%sum = %seed)"
        f" : ({', '.join(spaces)}) -> i64"
    )
    for case in ("%it0, _", "_, %it1"):
        writer.lines.append(f"case {case} {{")
        checksum = writer.mix("%sum", "%at", is_index=True)
        writer.lines.append(f"sparse_tensor.yield {checksum} : i64 }}")
    kernel = compile_eagerly(writer.function(tensors, result))
    long = sparse.coo_array(([1, 1, 1], ([1, 3, 2**61],)), shape=(2**62,))
    assert int(kernel(long, np.ones(3, np.int64), 1)) % 2**64 == mix(1, 0, 2, 3, 2**61)
