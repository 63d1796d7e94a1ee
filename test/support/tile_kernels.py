"""Builds a kernel on tiles, step by step, together with what NumPy says it must give."""

from dataclasses import dataclass, field

import numpy as np

import passloom

DTYPES = {
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "si8": np.int8,
    "ui8": np.uint8,
    "i32": np.int32,
}
TOLERANCES = {"f16": 4e-3, "f32": 2e-4, "f64": 1e-12}
LOAD, STORE = "gpu.subgroup_mma_load_matrix", "gpu.subgroup_mma_store_matrix"


def tile(rows, columns, element, role="COp"):
    return f'!gpu.mma_matrix<{rows}x{columns}x{element}, "{role}">'


def scalar(element):
    return element.lstrip("su")


def scalar_dtype(element):
    return DTYPES.get(scalar(element), np.int8)


@dataclass
class Case:
    """A kernel in the making, whose results are `rows` by `columns` tiles of `element`."""

    rows: int
    columns: int
    element: str
    tolerance: float = 0
    inputs: dict = field(default_factory=dict)
    expected: dict = field(default_factory=dict)
    lines: list = field(default_factory=list)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @property
    def tile(self):
        return tile(self.rows, self.columns, self.element)

    @property
    def output_type(self):
        return f"memref<?x{self.rows}x{self.columns}x{scalar(self.element)}>"

    @property
    def source(self):
        parameters = [f"{name}: {of}" for name, (of, _) in self.inputs.items()]
        body = "\n    ".join(self.lines)
        return (
            "gpu.module @tiles {\n"
            f"  gpu.func @kernel({', '.join(parameters)}, %out: {self.output_type}) kernel {{\n"
            f"    {body}\n    gpu.return\n  }}\n}}\n"
        )

    @property
    def shape(self):
        return self.rows, self.columns

    def check(self, kernel):
        out = np.zeros((len(self.expected), self.rows, self.columns), scalar_dtype(self.element))
        kernel(*(value for _, value in self.inputs.values()), out)
        wrong = []
        for found, (name, expected) in zip(out, self.expected.items(), strict=True):
            expected = np.broadcast_to(expected, found.shape).astype(found.dtype)
            differs = ~np.isclose(found, expected, self.tolerance, self.tolerance, equal_nan=True)
            if differs.any():
                wrong.append(f"{name} gives {found[differs][:3]}, not {expected[differs][:3]}")
        assert not wrong, "; ".join(wrong)

    def check_on(self, target):
        self.check(passloom.compile(self.source, target=target))

    def draw(self, shape, element, low=-2, high=2):
        """Integers of 8 bits take all their values."""
        dtype = DTYPES[element]
        if element.startswith("f"):
            return self.random.uniform(low, high, shape).astype(dtype)
        bounds = (-1000, 1000) if element == "i32" else (0, 256)
        return self.random.integers(*bounds, shape).astype(dtype)

    def emit(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def index(self, number):
        return self.emit(f"arith.constant {number} : index")

    def argument(self, of, value):
        name = f"%in{len(self.inputs)}"
        self.inputs[name] = of, value
        return name

    def buffer(self, array, element, lanes=0):
        """An argument with the bytes of a matrix, which with `lanes` is a buffer of vectors."""
        array = array.copy().view(scalar_dtype(element))
        held = f"vector<{lanes}x{element}>" if lanes else scalar(element)
        array = array.reshape(len(array), -1, lanes) if lanes else array
        return self.argument(f"memref<{array.shape[0]}x{array.shape[1]}x{held}>", array)

    def place(self, buffer, at, lead, transpose):
        of, array = self.inputs[buffer]
        flags = f"leadDimension = {array.shape[1] if lead is None else lead} : index"
        indices = ", ".join(map(self.index, at))
        return f"{buffer}[{indices}] {{{flags}{', transpose' * transpose}}}", of

    def load(self, buffer, of=None, at=(0, 0), lead=None, transpose=False):
        place, buffer_type = self.place(buffer, at, lead, transpose)
        return self.emit(f"{LOAD} {place} : {buffer_type} -> {of or self.tile}")

    def store(self, value, buffer, at=(0, 0), transpose=False):
        place, buffer_type = self.place(buffer, at, None, transpose)
        self.lines.append(f"{STORE} {value}, {place} : {self.tile}, {buffer_type}")

    def given(self, array, element=None, role="COp"):
        element = element or self.element
        return self.load(self.buffer(array, element), tile(*array.shape, element, role))

    def expect(self, name, value, expected):
        indices = ", ".join(map(self.index, (len(self.expected), 0, 0)))
        place = f"%out[{indices}] {{leadDimension = {self.columns} : index}}"
        self.lines.append(f"{STORE} {value}, {place} : {self.tile}, {self.output_type}")
        self.expected[name] = expected

    def apply(self, name, *operands):
        return self.emit(f"{name} {', '.join(operands)} : {self.tile}")


class FactorCase:
    """Stands in for a `Case` on A operands, which cannot be stored: it multiplies each by one."""

    def __init__(self, element, m, n, k):
        self.sums = Case(m, n, "f32" if element == "f16" else "i32", TOLERANCES.get(element, 0))
        self.element, self.shape, self.tile = element, (m, k), tile(m, k, element, "AOp")
        self._one = self.sums.given(np.eye(k, n, dtype=DTYPES[element]), element, "BOp")
        self._zero = self.sums.given(np.zeros((m, n), DTYPES[self.sums.element]))
        self._types = f"{self.tile}, {tile(k, n, element, 'BOp')} -> {self.sums.tile}"

    def __getattr__(self, name):
        return getattr(self.sums, name)

    apply = Case.apply

    def given(self, array):
        return self.sums.given(array, self.element, "AOp")

    def expect(self, name, value, expected):
        operands = f"{value}, {self._one}, {self._zero}"
        product = self.emit(f"gpu.subgroup_mma_compute {operands} : {self._types}")
        held = np.broadcast_to(expected, self.shape).astype(DTYPES[self.element])
        self.sums.expect(name, product, held[:, : self.sums.columns])
