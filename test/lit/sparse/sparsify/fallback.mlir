// RUN: passloom-opt %s --loom-sparsify --verify-diagnostics | not grep sparse_tensor.convert
// RUN: not passloom-opt %s --loom-sparsify=fallback=false 2>&1 | FileCheck %s

!CSR = tensor<4x4xf32, #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>>
!CSC = tensor<4x4xf32, #sparse_tensor.encoding<{ map = (i, j) -> (j : dense, i : compressed) }>>
!COO = tensor<4x4xf32, #sparse_tensor.encoding<{
  map = (i, j) -> (i : compressed(nonunique), j : singleton(soa))
}>>
!D = tensor<4x4xf32>

func.func @converted(%A: !CSR, %B: !CSC, %C: !COO, %D: !D) {
  // expected-remark @+1 {{operand 1 is converted: the loops need its dimensions in another order}}
  %0 = linalg.add ins(%A, %B : !CSR, !CSC) outs(%D : !D) -> !D
  // expected-remark @+1 {{operand 1 is converted: the loops look up its rows}}
  %1 = linalg.matmul ins(%A, %C : !CSR, !COO) outs(%D : !D) -> !D
  // A conversion that was asked for needs no remark.
  %2 = sparse_tensor.convert %A : !CSR to !CSC
  return
}

func.func @unsupported(%A: !CSR, %D: !D) {
  // CHECK: fallback.mlir:[[#@LINE+2]]:8: error: cannot sparsify 'linalg.map': its body contains
  // expected-remark @+1 {{its body contains 'vector.print'}}
  %1 = linalg.map ins(%A : !CSR) outs(%D : !D) (%a: f32, %d: f32) {
    vector.print %a : f32
    linalg.yield %a : f32
  }
  return
}
