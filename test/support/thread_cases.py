"""Kernels whose threads ask where they are or share values, for any target and subgroup size."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.testing import assert_array_equal

from support.gpu_source import element_of, kernel_source

_SOURCE_LANES = {
    "xor": lambda lane, offset: lane ^ offset,
    "up": lambda lane, offset: lane - offset,
    "down": lambda lane, offset: lane + offset,
    "idx": lambda lane, offset: offset + 0 * lane,
}


def _unsigned(function):
    return lambda a, b: function(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}")).view(a.dtype)


_FLOAT_ATOMICS = {
    "addf": np.add,
    "maximumf": np.maximum,
    "minimumf": np.minimum,
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
}
_INTEGER_ATOMICS = {
    "addi": np.add,
    "maxs": np.maximum,
    "mins": np.minimum,
    "maxu": _unsigned(np.maximum),
    "minu": _unsigned(np.minimum),
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
}


def cases():
    """By name."""
    shuffles = {f"shuffles-{np.dtype(of).name}": Shuffles(of) for of in ("f2", "f4", "f8", "i1")}
    atomics = {f"atomics-{of}": Atomics(of) for of in ("f32", "f64", "i32", "i64")}
    return {"thread-ids": ThreadIds(), **shuffles, **atomics}


class ThreadIds:
    @property
    def source(self):
        out = "memref<?x?x?x?xindex>"
        ids = [
            f"{name} {axis}" for name in ("thread_id", "block_dim", "grid_dim") for axis in "xyz"
        ]
        ids += [f"{name} : index" for name in ("subgroup_id", "subgroup_size", "num_subgroups")]
        body = "".join(f"%{axis} = gpu.global_id {axis}\n" for axis in "xyz") + "".join(
            f"""%id{n} = gpu.{each}
            %at{n} = arith.constant {n} : index
            memref.store %id{n}, %out[%at{n}, %x, %y, %z] : {out}\n"""
            for n, each in enumerate([*ids, "lane_id"])
        )
        return kernel_source(f"%out: {out}", body)

    def check(self, kernel):
        size, grid = kernel.subgroup_size, (2, 1, 3)
        for block in (size, 1, 1), (4, 2, 8), (3, 5, 3), (100, 1, 1):
            found = np.full((13, *np.multiply(grid, block)), -1)
            kernel(found, grid=grid, block=block)
            thread = np.indices(found.shape[1:]) % np.reshape(block, (3, 1, 1, 1))
            number = np.ravel_multi_index(thread, block, order="F")
            subgroups = [number // size, size, -(-np.prod(block) // size), number % size]
            expected = np.broadcast_arrays(*thread, *block, *grid, *subgroups)
            assert_array_equal(found, expected, f"in a block of {block}")


@dataclass
class Shuffles:
    """Each mode, over all or part of a subgroup, and in a last subgroup that is not full."""

    dtype: str

    @property
    def source(self):
        of = element_of(np.zeros(0, self.dtype))
        body = f"%t = gpu.thread_id x  %mine = memref.load %x[%t] : memref<?x{of}>"
        for n, mode in enumerate(_SOURCE_LANES):
            body += f"""
              %at{n} = arith.constant {n} : index
              %theirs{n}, %is_valid{n} = gpu.shuffle {mode} %mine, %offset, %width : {of}
              scf.if %is_valid{n} {{
                memref.store %theirs{n}, %out[%at{n}, %t] : memref<4x?x{of}>
              }}"""
        parameters = f"%x: memref<?x{of}>, %offset: i32, %width: i32, %out: memref<4x?x{of}>"
        return kernel_source(parameters, body)

    def check(self, kernel):
        size = kernel.subgroup_size
        thread = np.arange(2 * size + 5)
        lane, x = thread % size, (1.1 * thread).astype(self.dtype)
        for offset, width in itertools.product((1, 3, size - 1), (size, size // 2, 5)):
            found = np.full((4, len(x)), -1, self.dtype)
            kernel(x, offset, width, found, block=len(x))
            lanes = np.minimum(width, len(x) - (thread - lane))
            for row, (mode, source_of) in zip(found, _SOURCE_LANES.items(), strict=True):
                source = source_of(lane, offset)
                is_valid = (lane < lanes) & (source >= 0) & (source < lanes)
                expected = np.where(is_valid, x.take(thread - lane + source, mode="clip"), -1)
                assert_array_equal(row, expected, f"{mode} by {offset} in a width of {width}")


@dataclass
class Atomics:
    """Each kind, with many threads of several blocks at each element."""

    element: str

    @property
    def kinds(self):
        return _FLOAT_ATOMICS if self.element[0] == "f" else _INTEGER_ATOMICS

    @property
    def source(self):
        of, out = self.element, f"memref<?x?x{self.element}>"
        body = f"""%t = gpu.global_id x
          %mine = memref.load %x[%t] : memref<?x{of}>
          %place = memref.load %places[%t] : memref<?xindex>"""
        for n, kind in enumerate(self.kinds):
            body += f"""
              %at{n} = arith.constant {n} : index
              %old{n} = memref.atomic_rmw {kind} %mine, %out[%at{n}, %place]
                : ({of}, {out}) -> {of}"""
        body += f" memref.store %old0, %x[%t] : memref<?x{of}>"
        return kernel_source(f"%x: memref<?x{of}>, %places: memref<?xindex>, %out: {out}", body)

    def check(self, kernel):
        dtype = np.dtype(f"{self.element[0]}{int(self.element[1:]) // 8}")
        random = np.random.default_rng(0)
        places, x = random.integers(0, 40, 192) // 2, random.integers(-99, 99, 192).astype(dtype)
        x *= 2**33 + 1 if self.element == "i64" else 1
        places[:70], places[70:74] = 0, (20, 21, 22, 22)
        x[places == 0] = 1
        if dtype.kind == "f":
            x[70:74] = np.nan, -np.inf, np.nan, 50
        found = np.full((len(self.kinds), 23), 5, dtype)
        expected = found.copy()
        for row, function in zip(expected, self.kinds.values(), strict=True):
            for place, value in zip(places, x, strict=True):
                row[place] = function(row[place], value)
        kernel(x, places, found, grid=3, block=64)
        assert_array_equal(found, expected)
        assert_array_equal(np.sort(x[places == 0]), np.arange(5, found[0, 0]))
