// RUN: passloom-opt %s --cse --loom-space-collapse --mlir-print-ir-after-all -o /dev/null 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ALL
// RUN: passloom-opt %s --loom-lower --mlir-print-ir-before=loom-vectorize -o /dev/null 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ONE --implicit-check-not='IR Dump'
// RUN: passloom-opt %s --cse --loom-space-collapse --mlir-timing --dump-pass-pipeline \
// RUN:   -o /dev/null 2>&1 | FileCheck %s --check-prefix=TIME

// ALL: IR Dump After CSE (cse)
// ALL: IR Dump After SpaceCollapse (loom-space-collapse)
// ALL: func.func @f

// ONE: IR Dump Before Vectorize (loom-vectorize)

// TIME: builtin.module(cse,loom-space-collapse)
// TIME: Execution time report
// TIME: %)  cse
// TIME: %)  loom-space-collapse
func.func @f() {
  return
}
