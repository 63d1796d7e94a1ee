// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// RUN: passloom-opt %s --loom-space-collapse | FileCheck %s --check-prefix=COLLAPSED

// Sums a COO matrix with posWidth 16, crdWidth 8; no coordinates used.

// COLLAPSED-COUNT-1: sparse_tensor.iterate
// COLLAPSED-NOT: sparse_tensor.iterate

// CHECK: 6

#NCOO = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed(nonunique), j : singleton(soa)), posWidth = 16, crdWidth = 8 }>

func.func @kernel(%A: tensor<3x200xi64, #NCOO>) {
  %c0 = arith.constant 0 : i64
  %sA0 = sparse_tensor.extract_iteration_space %A lvls = 0 : tensor<3x200xi64, #NCOO> -> !sparse_tensor.iter_space<#NCOO, lvls = 0>
  %r0 = sparse_tensor.iterate %itA0 in %sA0 iter_args(%a0 = %c0) : !sparse_tensor.iter_space<#NCOO, lvls = 0> -> i64 {
    %sA1 = sparse_tensor.extract_iteration_space %A at %itA0 lvls = 1 : tensor<3x200xi64, #NCOO>, !sparse_tensor.iterator<#NCOO, lvls = 0> -> !sparse_tensor.iter_space<#NCOO, lvls = 1>
    %r1 = sparse_tensor.iterate %itA1 in %sA1 iter_args(%a1 = %a0) : !sparse_tensor.iter_space<#NCOO, lvls = 1> -> i64 {
      %v = sparse_tensor.extract_value %A at %itA1 : tensor<3x200xi64, #NCOO>, !sparse_tensor.iterator<#NCOO, lvls = 1>
      %n = arith.addi %a1, %v : i64
      sparse_tensor.yield %n : i64
    }
    sparse_tensor.yield %r1 : i64
  }
  vector.print %r0 : i64
  return
}

func.func @main() {
  %dA = arith.constant sparse<[[0, 5], [0, 130], [2, 199]], [1, 2, 3]> : tensor<3x200xi64>
  %A = sparse_tensor.convert %dA : tensor<3x200xi64> to tensor<3x200xi64, #NCOO>
  call @kernel(%A) : (tensor<3x200xi64, #NCOO>) -> ()
  bufferization.dealloc_tensor %A : tensor<3x200xi64, #NCOO>
  return
}
