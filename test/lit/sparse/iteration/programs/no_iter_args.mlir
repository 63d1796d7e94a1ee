// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// RUN: passloom-opt %s --loom-space-collapse | FileCheck %s --check-prefix=COLLAPSED

// Nest without iter_args that prints both coordinates and the value.

// COLLAPSED-COUNT-1: sparse_tensor.iterate
// COLLAPSED-NOT: sparse_tensor.iterate

// CHECK: 0
// CHECK: 0
// CHECK: 1
// CHECK: 0
// CHECK: 2
// CHECK: 2
// CHECK: 2
// CHECK: 1
// CHECK: 3
// CHECK: 2
// CHECK: 5
// CHECK: 4
// CHECK: 3
// CHECK: 0
// CHECK: 5
// CHECK: 3
// CHECK: 3
// CHECK: 6
// CHECK: 3
// CHECK: 5
// CHECK: 7

#COO = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed(nonunique), j : singleton(soa)) }>

func.func @kernel(%A: tensor<4x6xi64, #COO>) {
  %sA0 = sparse_tensor.extract_iteration_space %A lvls = 0 : tensor<4x6xi64, #COO> -> !sparse_tensor.iter_space<#COO, lvls = 0>
  sparse_tensor.iterate %itA0 in %sA0 at(%i) : !sparse_tensor.iter_space<#COO, lvls = 0> {
    %sA1 = sparse_tensor.extract_iteration_space %A at %itA0 lvls = 1 : tensor<4x6xi64, #COO>, !sparse_tensor.iterator<#COO, lvls = 0> -> !sparse_tensor.iter_space<#COO, lvls = 1>
    sparse_tensor.iterate %itA1 in %sA1 at(%j) : !sparse_tensor.iter_space<#COO, lvls = 1> {
      %v = sparse_tensor.extract_value %A at %itA1 : tensor<4x6xi64, #COO>, !sparse_tensor.iterator<#COO, lvls = 1>
      vector.print %i : index
      vector.print %j : index
      vector.print %v : i64
    }
  }
  return
}

func.func @main() {
  %dA = arith.constant dense<[[1, 0, 2, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 3, 0, 0, 0, 4], [5, 0, 0, 6, 0, 7]]> : tensor<4x6xi64>
  %A = sparse_tensor.convert %dA : tensor<4x6xi64> to tensor<4x6xi64, #COO>
  call @kernel(%A) : (tensor<4x6xi64, #COO>) -> ()
  bufferization.dealloc_tensor %A : tensor<4x6xi64, #COO>
  return
}
