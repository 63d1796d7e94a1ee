// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// RUN: passloom-opt %s --loom-space-collapse | FileCheck %s --check-prefix=COLLAPSED

// Sums a DCSR matrix; no coordinates used.

// COLLAPSED-COUNT-1: sparse_tensor.iterate
// COLLAPSED-NOT: sparse_tensor.iterate

// CHECK: 28

#DCSR = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed, j : compressed) }>

func.func @kernel(%A: tensor<4x6xi64, #DCSR>) {
  %c0 = arith.constant 0 : i64
  %sA0 = sparse_tensor.extract_iteration_space %A lvls = 0 : tensor<4x6xi64, #DCSR> -> !sparse_tensor.iter_space<#DCSR, lvls = 0>
  %r0 = sparse_tensor.iterate %itA0 in %sA0 iter_args(%a0 = %c0) : !sparse_tensor.iter_space<#DCSR, lvls = 0> -> i64 {
    %sA1 = sparse_tensor.extract_iteration_space %A at %itA0 lvls = 1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 0> -> !sparse_tensor.iter_space<#DCSR, lvls = 1>
    %r1 = sparse_tensor.iterate %itA1 in %sA1 iter_args(%a1 = %a0) : !sparse_tensor.iter_space<#DCSR, lvls = 1> -> i64 {
      %v = sparse_tensor.extract_value %A at %itA1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 1>
      %n = arith.addi %a1, %v : i64
      sparse_tensor.yield %n : i64
    }
    sparse_tensor.yield %r1 : i64
  }
  vector.print %r0 : i64
  return
}

func.func @main() {
  %dA = arith.constant dense<[[1, 0, 2, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 3, 0, 0, 0, 4], [5, 0, 0, 6, 0, 7]]> : tensor<4x6xi64>
  %A = sparse_tensor.convert %dA : tensor<4x6xi64> to tensor<4x6xi64, #DCSR>
  call @kernel(%A) : (tensor<4x6xi64, #DCSR>) -> ()
  bufferization.dealloc_tensor %A : tensor<4x6xi64, #DCSR>
  return
}
