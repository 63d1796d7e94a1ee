// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// RUN: passloom-opt %s --loom-space-collapse | FileCheck %s --check-prefix=COLLAPSED

// Sums a 2x2 BSR matrix over its four levels; no coordinates used.

// COLLAPSED-COUNT-1: sparse_tensor.iterate
// COLLAPSED-NOT: sparse_tensor.iterate

// CHECK: 10

#BSR = #sparse_tensor.encoding<{ map = (i, j) -> (i floordiv 2 : dense, j floordiv 2 : compressed, i mod 2 : dense, j mod 2 : dense) }>

func.func @kernel(%A: tensor<4x4xi64, #BSR>) {
  %c0 = arith.constant 0 : i64
  %sA0 = sparse_tensor.extract_iteration_space %A lvls = 0 : tensor<4x4xi64, #BSR> -> !sparse_tensor.iter_space<#BSR, lvls = 0>
  %r0 = sparse_tensor.iterate %itA0 in %sA0 iter_args(%a0 = %c0) : !sparse_tensor.iter_space<#BSR, lvls = 0> -> i64 {
    %sA1 = sparse_tensor.extract_iteration_space %A at %itA0 lvls = 1 : tensor<4x4xi64, #BSR>, !sparse_tensor.iterator<#BSR, lvls = 0> -> !sparse_tensor.iter_space<#BSR, lvls = 1>
    %r1 = sparse_tensor.iterate %itA1 in %sA1 iter_args(%a1 = %a0) : !sparse_tensor.iter_space<#BSR, lvls = 1> -> i64 {
      %sA2 = sparse_tensor.extract_iteration_space %A at %itA1 lvls = 2 : tensor<4x4xi64, #BSR>, !sparse_tensor.iterator<#BSR, lvls = 1> -> !sparse_tensor.iter_space<#BSR, lvls = 2>
      %r2 = sparse_tensor.iterate %itA2 in %sA2 iter_args(%a2 = %a1) : !sparse_tensor.iter_space<#BSR, lvls = 2> -> i64 {
        %sA3 = sparse_tensor.extract_iteration_space %A at %itA2 lvls = 3 : tensor<4x4xi64, #BSR>, !sparse_tensor.iterator<#BSR, lvls = 2> -> !sparse_tensor.iter_space<#BSR, lvls = 3>
        %r3 = sparse_tensor.iterate %itA3 in %sA3 iter_args(%a3 = %a2) : !sparse_tensor.iter_space<#BSR, lvls = 3> -> i64 {
          %v = sparse_tensor.extract_value %A at %itA3 : tensor<4x4xi64, #BSR>, !sparse_tensor.iterator<#BSR, lvls = 3>
          %n = arith.addi %a3, %v : i64
          sparse_tensor.yield %n : i64
        }
        sparse_tensor.yield %r3 : i64
      }
      sparse_tensor.yield %r2 : i64
    }
    sparse_tensor.yield %r1 : i64
  }
  vector.print %r0 : i64
  return
}

func.func @main() {
  %dA = arith.constant dense<[[1, 2, 0, 0], [0, 3, 0, 0], [0, 0, 0, 0], [0, 0, 4, 0]]> : tensor<4x4xi64>
  %A = sparse_tensor.convert %dA : tensor<4x4xi64> to tensor<4x4xi64, #BSR>
  call @kernel(%A) : (tensor<4x4xi64, #BSR>) -> ()
  bufferization.dealloc_tensor %A : tensor<4x4xi64, #BSR>
  return
}
