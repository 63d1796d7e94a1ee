// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// RUN: passloom-opt %s --loom-space-collapse | FileCheck %s --check-prefix=COLLAPSED

// Counts COO entries in an index-typed iter_arg (the same type as a lowered cursor).

// COLLAPSED-COUNT-1: sparse_tensor.iterate
// COLLAPSED-NOT: sparse_tensor.iterate

// CHECK: 7

#COO = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed(nonunique), j : singleton(soa)) }>

func.func @kernel(%A: tensor<4x6xi64, #COO>) {
  %x0 = arith.constant 0 : index
  %x1 = arith.constant 1 : index
  %sA0 = sparse_tensor.extract_iteration_space %A lvls = 0 : tensor<4x6xi64, #COO> -> !sparse_tensor.iter_space<#COO, lvls = 0>
  %r0 = sparse_tensor.iterate %itA0 in %sA0 iter_args(%a0 = %x0) : !sparse_tensor.iter_space<#COO, lvls = 0> -> index {
    %sA1 = sparse_tensor.extract_iteration_space %A at %itA0 lvls = 1 : tensor<4x6xi64, #COO>, !sparse_tensor.iterator<#COO, lvls = 0> -> !sparse_tensor.iter_space<#COO, lvls = 1>
    %r1 = sparse_tensor.iterate %itA1 in %sA1 iter_args(%a1 = %a0) : !sparse_tensor.iter_space<#COO, lvls = 1> -> index {
      %n = arith.addi %a1, %x1 : index
      sparse_tensor.yield %n : index
    }
    sparse_tensor.yield %r1 : index
  }
  vector.print %r0 : index
  return
}

func.func @main() {
  %dA = arith.constant dense<[[1, 0, 2, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 3, 0, 0, 0, 4], [5, 0, 0, 6, 0, 7]]> : tensor<4x6xi64>
  %A = sparse_tensor.convert %dA : tensor<4x6xi64> to tensor<4x6xi64, #COO>
  call @kernel(%A) : (tensor<4x6xi64, #COO>) -> ()
  bufferization.dealloc_tensor %A : tensor<4x6xi64, #COO>
  return
}
