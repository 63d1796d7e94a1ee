// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// RUN: passloom-opt %s --loom-space-collapse | FileCheck %s --check-prefix=COLLAPSED

// Sums a 3-D COO tensor; no coordinates used.

// COLLAPSED-COUNT-1: sparse_tensor.iterate
// COLLAPSED-NOT: sparse_tensor.iterate

// CHECK: 15

#COO3 = #sparse_tensor.encoding<{ map = (i, j, k) -> (i : compressed(nonunique), j : singleton(nonunique, soa), k : singleton(soa)) }>

func.func @kernel(%A: tensor<3x3x4xi64, #COO3>) {
  %c0 = arith.constant 0 : i64
  %sA0 = sparse_tensor.extract_iteration_space %A lvls = 0 : tensor<3x3x4xi64, #COO3> -> !sparse_tensor.iter_space<#COO3, lvls = 0>
  %r0 = sparse_tensor.iterate %itA0 in %sA0 iter_args(%a0 = %c0) : !sparse_tensor.iter_space<#COO3, lvls = 0> -> i64 {
    %sA1 = sparse_tensor.extract_iteration_space %A at %itA0 lvls = 1 : tensor<3x3x4xi64, #COO3>, !sparse_tensor.iterator<#COO3, lvls = 0> -> !sparse_tensor.iter_space<#COO3, lvls = 1>
    %r1 = sparse_tensor.iterate %itA1 in %sA1 iter_args(%a1 = %a0) : !sparse_tensor.iter_space<#COO3, lvls = 1> -> i64 {
      %sA2 = sparse_tensor.extract_iteration_space %A at %itA1 lvls = 2 : tensor<3x3x4xi64, #COO3>, !sparse_tensor.iterator<#COO3, lvls = 1> -> !sparse_tensor.iter_space<#COO3, lvls = 2>
      %r2 = sparse_tensor.iterate %itA2 in %sA2 iter_args(%a2 = %a1) : !sparse_tensor.iter_space<#COO3, lvls = 2> -> i64 {
        %v = sparse_tensor.extract_value %A at %itA2 : tensor<3x3x4xi64, #COO3>, !sparse_tensor.iterator<#COO3, lvls = 2>
        %n = arith.addi %a2, %v : i64
        sparse_tensor.yield %n : i64
      }
      sparse_tensor.yield %r2 : i64
    }
    sparse_tensor.yield %r1 : i64
  }
  vector.print %r0 : i64
  return
}

func.func @main() {
  %dA = arith.constant sparse<[[0, 0, 1], [0, 0, 3], [0, 2, 0], [2, 1, 1], [2, 1, 2]], [1, 2, 3, 4, 5]> : tensor<3x3x4xi64>
  %A = sparse_tensor.convert %dA : tensor<3x3x4xi64> to tensor<3x3x4xi64, #COO3>
  call @kernel(%A) : (tensor<3x3x4xi64, #COO3>) -> ()
  bufferization.dealloc_tensor %A : tensor<3x3x4xi64, #COO3>
  return
}
