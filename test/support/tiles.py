"""Kernels that use every tile op and element type, each with NumPy's answer.

Each serves any target and subgroup size. It stores one tile for each thing that it tries into its
last argument, so that one compilation tests many ops.
"""

import numpy as np

from support import tile_maps
from support.tile_kernels import DTYPES, Case, tile


def transfers(element, m, n):
    """Loads and stores: at an offset, transposed, repeating a row, and through other types."""
    case = Case(m, n, element)
    X = case.draw((64, 64), element)
    x = case.buffer(X, element)
    case.expect("offset", case.load(x, at=(3, 16)), X[3 : 3 + m, 16 : 16 + n])
    case.expect("transposed", case.load(x, at=(1, 32), transpose=True), X[1 : 1 + n, 32 : 32 + m].T)
    case.expect("a repeated row", case.load(x, at=(5, 16), lead=0), X[5, 16 : 16 + n])
    case.expect("every other row", case.load(x, lead=128), X[: 2 * m : 2, :n])
    for held, lanes in ("i32", 4), ("f32", 4), ("f16", 8), ("i32", 0), ("f16", 0):
        size = np.dtype(DTYPES[held]).itemsize * (lanes or 1)
        found = case.load(case.buffer(X, held, lanes), at=(2, 32 // size))
        first = 32 // X.itemsize
        case.expect(f"from {lanes} {held}", found, X[2 : 2 + m, first : first + n])

    value = case.load(x)
    for name, held, lanes, transpose in (
        ("transposed store", element, 0, True),
        ("store into vectors", "i32", 4, False),
    ):
        Y = case.draw((64, 64), element)
        after = Y.copy()
        after[1 : 1 + (n if transpose else m), : m if transpose else n] = (
            X[:m, :n].T if transpose else X[:m, :n]
        )
        y = case.buffer(Y, held, lanes)
        case.store(value, y, at=(1, 0), transpose=transpose)
        case.lines.append("gpu.barrier")
        case.expect(name, case.load(y), after[:m, :n])
        beside = case.load(y, at=(1, 16 * X.itemsize // (16 if lanes else X.itemsize)))
        case.expect(f"beside the {name}", beside, after[1 : 1 + m, 16 : 16 + n])

    literal = 0.5 if element[0] == "f" else 3
    case.expect("literal", case.emit(f"arith.constant dense<{literal}> : {case.tile}"), literal)
    if element != "f64":  # MLIR has no constant matrix of it.
        fill = case.argument(element, X[0, 0])
        found = case.emit(f"gpu.subgroup_mma_constant_matrix {fill} : {case.tile}")
        case.expect("constant", found, X[0, 0])
    return case


def products(a, b, c, m, n, k):
    """With each operand loaded plainly and transposed, and with a map on an operand."""
    case = Case(m, n, c, {"f16": 3e-2, "f32": 1e-2 if a == "f32" else 1e-5}.get(c, 1e-12))
    A, B, C = case.draw((m, k), a), case.draw((k, n), b), case.draw((m, n), c)
    types, addend = (tile(m, k, a, "AOp"), tile(k, n, b, "BOp")), case.given(C)

    def multiply(left, right, flags=""):
        operands = f"{left}, {right}, {addend} {{{flags}}}"
        return case.emit(f"gpu.subgroup_mma_compute {operands} : {', '.join(types)} -> {case.tile}")

    for flags in "", "a_transpose", "b_transpose", "a_transpose, b_transpose":
        left, right = (
            case.load(case.buffer(M.T if flag in flags else M, of), typed, transpose=flag in flags)
            for M, of, typed, flag in ((A, a, types[0], "a_t"), (B, b, types[1], "b_t"))
        )
        case.expect(flags or "plain", multiply(left, right, flags), A.astype(float) @ B + C)
    left, right = case.given(A, a, "AOp"), case.given(B, b, "BOp")
    doubled = case.emit(f"arith.add{'f' if a[0] == 'f' else 'i'} {left}, {left} : {types[0]}")
    case.expect("a mapped operand", multiply(doubled, right), (A + A).astype(float) @ B + C)
    literal = {"si8": -3, "ui8": 200}.get(a, 0.5)
    filled = case.emit(f"arith.constant dense<{literal}> : {types[0]}")
    case.expect("a constant operand", multiply(filled, right), np.full(A.shape, literal) @ B + C)
    return case


def thread_local(element, m, n):
    """Each thread adds its elements of two tiles, whichever those are, in a loop and a branch."""
    case = Case(m, n, element)
    X, Y = case.draw((m, n), element), case.draw((m, n), element)
    x, y, of = case.given(X), case.given(Y), case.tile
    zero, one, total = map(case.index, (0, 1, m * n))
    count = case.emit(f"arith.divui {total}, {case.emit('gpu.subgroup_size : index')} : index")
    summed = case.emit(f"""scf.for %i = {zero} to {count} step {one} iter_args(%t = {x}) -> {of} {{
      %a = gpu.subgroup_mma_extract_thread_local %t[%i] : {of} -> {element}
      %b = gpu.subgroup_mma_extract_thread_local {y}[%i] : {of} -> {element}
      %sum = arith.add{element[0]} %a, %b : {element}
      %next = gpu.subgroup_mma_insert_thread_local %sum, %t[%i] : {element}, {of} -> {of}
      scf.yield %next : {of}
    }}""")
    case.expect("sum", summed, X + Y)
    for number, expected in (0, X + Y), (1, Y):
        is_zero = case.emit(f"arith.cmpi eq, {case.argument('index', number)}, {zero} : index")
        arms = f"{{ scf.yield {summed} : {of} }} else {{ scf.yield {y} : {of} }}"
        case.expect(f"branch {number}", case.emit(f"scf.if {is_zero} -> {of} {arms}"), expected)
    return case


def portable_cases(m, n, k, bytes_k=None):
    """By name, the cases whose element types every target has. Bytes may have a K of their own."""
    cases, bytes_k = {}, bytes_k or k
    for element in "f16", "f32", "i32":
        for build in transfers, thread_local:
            cases[f"{build.__name__}-{element}"] = build(element, m, n)
        cases |= tile_maps.sum_cases(element, m, n)
    for element in "f16", "si8", "ui8":
        cases |= tile_maps.factor_cases(element, m, n, k if element == "f16" else bytes_k)
    for a, c in ("f16", "f16"), ("f16", "f32"), ("si8", "i32"), ("ui8", "i32"):
        cases[f"products-{a}-{c}"] = products(a, a, c, m, n, k if a == "f16" else bytes_k)
    return cases


def cuda_cases():
    doubles = tile_maps.sum_cases("f64", 8, 8)
    del doubles["conversions-f64"]  # No other type has tiles of that shape.
    return (portable_cases(16, 16, 16) | doubles) | {
        "transfers-f64": transfers("f64", 8, 8),
        "transfers-f16-32x8": transfers("f16", 32, 8),
        "products-tf32": products("f32", "f32", "f32", 16, 16, 8),
    }
