// RUN: passloom-check %s --canonicalize -e scale | FileCheck %s --check-prefix=SAME
// SAME:      same: 'canonicalize' keeps the meaning of the program
// SAME-NEXT:   @scale: 2 inputs, interpreted

// RUN: passloom-check - --load-pass-plugin %examples/strength_reduction.py --args '@scale(7)' -e scale \
// RUN:   -p 'builtin.module(func.func(shift-products))' --native < %s | FileCheck %s --check-prefix=OWN
// OWN: @scale: 1 input, interpreted before and compiled after

// RUN: sh -c 'passloom-check %s --cse; echo exit $?' | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN:      cannot tell: @divide: the original has undefined behaviour
// UNKNOWN-NEXT: check.mlir:[[#@LINE+27]]:15: note: 'arith.divsi'
// UNKNOWN:      exit 2

// RUN: sh -c 'passloom-check %S/../sparse/iteration/programs/pure_between.mlir --sparse-space-collapse; \
// RUN:   echo exit $?' | FileCheck %s --check-prefix=CRASH
// CRASH:      crashed: 'sparse-space-collapse' crashed (SIGABRT)
// CRASH-NEXT:   LLVM ERROR: operation destroyed but still has uses
// CRASH-NEXT: exit 1

// RUN: sh -c 'passloom-check %s --csee; echo exit $?' 2>&1 | FileCheck %s --check-prefix=USAGE
// USAGE:      passloom-check: error: 'csee' does not refer to a registered pass
// USAGE-NEXT: exit 2

// ARGS: @scale(-5)
// ARGS: @scale(2147483647)
func.func @scale(%x: i32) -> i32 {
  %four = arith.constant 4 : i32
  %one = arith.constant 1 : i32
  %same = arith.muli %x, %one : i32
  %y = arith.muli %same, %four : i32
  return %y : i32
}

func.func @divide() -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  // Neither program means anything.
  %quotient = arith.divsi %one, %zero : i32
  return %quotient : i32
}
