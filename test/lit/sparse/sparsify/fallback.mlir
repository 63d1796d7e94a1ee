// RUN: passloom-opt %s --loom-sparsify --verify-diagnostics
// RUN: not passloom-opt %s --loom-sparsify=fallback=false 2>&1 | FileCheck %s

!CSR = tensor<4x4xf32, #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>>
!CSC = tensor<4x4xf32, #sparse_tensor.encoding<{ map = (i, j) -> (j : dense, i : compressed) }>>
!D = tensor<4x4xf32>

func.func @unsupported(%A: !CSR, %B: !CSC, %D: !D) {
  // CHECK: fallback.mlir:[[#@LINE+2]]:8: error: cannot sparsify 'linalg.add': its operands store
  // expected-remark @+1 {{goes to upstream's sparsifier: its operands store their dimensions in conflicting orders}}
  %0 = linalg.add ins(%A, %B : !CSR, !CSC) outs(%D : !D) -> !D
  // expected-remark @+1 {{its result is sparse}}
  %1 = linalg.copy ins(%D : !D) outs(%A : !CSR) -> !CSR
  // expected-remark @+1 {{its body contains 'vector.print'}}
  %2 = linalg.map ins(%A : !CSR) outs(%D : !D) (%a: f32, %d: f32) {
    vector.print %a : f32
    linalg.yield %a : f32
  }
  return
}
