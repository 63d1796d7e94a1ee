// DEFINE: %{opt} = passloom-opt --load-pass-plugin %S/Inputs/plugin.py
// RUN: %{opt} %s --test-scale=factor=5 --canonicalize | FileCheck %s
// RUN: %{opt} < %s -pass-pipeline='builtin.module(func.func(test-scale{factor=5}, canonicalize))' \
// RUN:   -o %t && FileCheck %s < %t
// RUN: %{opt} %s -p 'builtin.module(builtin.module(any(test-scale)))' | FileCheck %s --check-prefix=NESTED
// RUN: %{opt} --help | FileCheck %s --check-prefix=HELP
// RUN: not %{opt} %s --test-erase-constants 2>&1 | FileCheck %s --check-prefix=ERASE
// RUN: not passloom-opt %s --test-scale 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// HELP:      --loom-space-collapse
// HELP:        explain=<bool>  (default: false)
// HELP:      --test-scale
// HELP-NEXT:   Multiply every integer constant.
// HELP-NEXT:   factor=<int>  (default: 2)
// HELP-NEXT:     What to multiply by
// HELP:      --canonicalize
// HELP:        --max-iterations

// UNKNOWN: passloom-opt: error: 'test-scale' does not refer to a registered pass

// CHECK-LABEL: @outer
// CHECK-NEXT: arith.constant 30
// NESTED-LABEL: @outer
// NESTED-NEXT: arith.constant 3 :
func.func @outer() -> i32 {
  // ERASE:      plugin.mlir:[[#@LINE+4]]:8: error: pattern 'erase_constant' erases 'arith.constant', which still has uses
  // ERASE-NEXT: %0 = arith.constant 3
  // ERASE-NEXT: ^
  // ERASE-NEXT: plugin.mlir:[[#@LINE+2]]:8: note: used by 'arith.addi'
  %0 = arith.constant 3 : i32
  %1 = arith.addi %0, %0 : i32
  return %1 : i32
}

module {
  // CHECK-LABEL: @inner
  // CHECK-NEXT: arith.constant 4 :
  // NESTED-LABEL: @inner
  // NESTED-NEXT: arith.constant 8 :
  func.func @inner() -> i32 {
    %0 = arith.constant 4 : i32
    return %0 : i32
  }
}
