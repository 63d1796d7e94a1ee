"""Whether pass time grows linearly: each pass on one function of 1,000 and of 10,000 ops."""

import math
from functools import partial

from benchmarks.measure import print_table
from passloom.pipeline.contexts import new_context
from passloom.pipeline.instruments import Timing
from passloom.pipeline.parsing import parse
from passloom.pipeline.runner import Runner
from passloom.pipeline.source import Source
from passloom.pipeline.steps import expand
from passloom_plugin.core.traversal import ops_in

_SIZES = (1_000, 10_000)
_FUNCTION = """
#CSR = #sparse_tensor.encoding<{{ map = (i, j) -> (i : dense, j : compressed) }}>
!A = tensor<?x?xf64, #CSR>
!S = !sparse_tensor.storage_specifier<#CSR>
!rows = !sparse_tensor.iter_space<#CSR, lvls = 0>
!entries = !sparse_tensor.iter_space<#CSR, lvls = 1>
func.func @f(%A: !A, %x: tensor<?xf64>, %v0: {type}) -> {type} {{
  {body}
  return %v{count} : {type}
}}
"""
# Each piece takes %v{n} to %v{m}.
_SPECIFIER = """
  %n{m} = sparse_tensor.storage_specifier.get %v{n} val_mem_sz : !S
  %v{m} = sparse_tensor.storage_specifier.set %v{n} lvl_sz at 0 with %n{m} : !S
"""
_NEST = """
  %s{m} = sparse_tensor.extract_iteration_space %A lvls = 0 : !A -> !rows
  %v{m} = sparse_tensor.iterate %i in %s{m} iter_args(%a = %v{n}) : !rows -> f64 {{
    %s = sparse_tensor.extract_iteration_space %A at %i lvls = 1
        : !A, !sparse_tensor.iterator<#CSR, lvls = 0> -> !entries
    %r = sparse_tensor.iterate %j in %s iter_args(%b = %a) : !entries -> f64 {{
      %e = sparse_tensor.extract_value %A at %j : !A, !sparse_tensor.iterator<#CSR, lvls = 1>
      %t = arith.addf %b, %e : f64
      sparse_tensor.yield %t : f64
    }}
    sparse_tensor.yield %r : f64
  }}
"""
_PRODUCT = """
  %v{m} = linalg.matvec ins(%A, %x : !A, tensor<?xf64>) outs(%v{n} : tensor<?xf64>) -> tensor<?xf64>
"""
_WIDE_PRODUCT = """
  %v{m} = linalg.matmul ins(%A, %v{n} : !A, tensor<?x32xf64>)
                        outs(%v0 : tensor<?x32xf64>) -> tensor<?x32xf64>
"""
_LOOPS = "loom-sparsify,loom-iteration-to-scf"

# The pass, the piece that is repeated, the type that it carries, and the passes that come first.
_CASES = [
    ("loom-specifier-to-llvm", _SPECIFIER, "!S", ""),
    ("loom-space-collapse", _NEST, "f64", ""),
    ("loom-iteration-to-scf", _NEST, "f64", ""),
    ("loom-sparsify", _PRODUCT, "tensor<?xf64>", ""),
    ("loom-parallelize", _PRODUCT, "tensor<?xf64>", _LOOPS),
    ("loom-vectorize", _WIDE_PRODUCT, "tensor<?x32xf64>", _LOOPS),
    ("loom-interleave", _PRODUCT, "tensor<?xf64>", _LOOPS),
    ("loom-prefetch", _PRODUCT, "tensor<?xf64>", f"{_LOOPS},loom-interleave"),
]


def run() -> None:
    rows = []
    for name, piece, carried, before in _CASES:
        measure = partial(_measure, name, piece, carried, before)
        per_piece = measure(20)[0] / 20
        per_op = []
        for size in _SIZES:
            trials = [measure(math.ceil(size / per_piece)) for _ in range(3)]
            per_op.append(min(seconds / ops for ops, seconds in trials))
        rows.append(
            [name, *(f"{each * 1e6:.0f} us" for each in per_op), f"{per_op[1] / per_op[0]:.2f}"]
        )
    header = ["", *(f"{size:,} ops" for size in _SIZES), "ratio (1 is linear)"]
    print_table("Pass time for each op of the input", header, rows)


def _measure(name: str, piece: str, carried: str, before: str, count: int) -> tuple[int, float]:
    body = "".join(piece.format(n=n, m=n + 1) for n in range(count))
    context, timing = new_context(), Timing()
    module = parse(Source.of(_FUNCTION.format(type=carried, body=body, count=count)), context)
    Runner(context).prepare(list(expand([before])))(module.operation)
    ops = len(ops_in(module.operation))
    Runner(context, timing=timing).prepare(list(expand([name])))(module.operation)
    return ops, timing.seconds[name]
