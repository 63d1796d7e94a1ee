"""A conversion of small vectors to scalars, and a way to run its results with upstream's passes."""

import ctypes

from mlir import ir
from mlir.dialects import arith
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager

import passloom
from passloom_plugin import Pass, convert_types, pattern


def to_scalars(of):
    """1:0, 1:1 and 1:N."""
    if isinstance(of, ir.TupleType):
        return []
    if isinstance(of, ir.VectorType):
        return of.element_type if of.shape == [1] else [of.element_type] * of.shape[0]
    return None


@pattern("vector.from_elements", "ub.poison")
def build(op, operands):
    return operands


@pattern("vector.extract")
def extract(op, operands):
    (vector,) = operands
    return vector[op.static_position[0]] if isinstance(vector, list) else vector


@pattern("arith.addi")
def add(op, operands):
    return list(map(arith.addi, *operands)) if isinstance(operands[0], list) else None


@pattern("arith.addi", benefit=0)
def add_one(op, operands):
    return arith.addi(*operands)


RULES = (build, extract, add, add_one)


def converted(source, callback=to_scalars, rules=RULES, **options):
    class Convert(Pass):
        name = "convert"

        def run(self, root):
            convert_types(root, callback, rules, **options)

    return passloom.Pipeline(Convert()).run(source)


def results_of(module, arguments):
    """What `@main(i64) -> i64` returns for each argument. It lowers the module."""
    assert "unrealized_conversion_cast" not in str(module)
    with module.context:
        for op in module.body.operations:
            if op.sym_name.value == "main":
                op.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
        lowering = "convert-scf-to-cf,canonicalize,convert-to-llvm,reconcile-unrealized-casts"
        PassManager.parse(f"builtin.module({lowering})").run(module.operation)
        engine, results = ExecutionEngine(module, opt_level=0), []
    for argument in arguments:
        result = ctypes.c_uint64()
        engine.invoke("main", ctypes.pointer(ctypes.c_int64(argument)), ctypes.pointer(result))
        results.append(result.value)
    return results
