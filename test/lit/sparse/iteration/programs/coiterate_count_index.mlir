// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// RUN: passloom-opt %s --loom-space-collapse | FileCheck %s --check-prefix=COLLAPSED

// Counts a union in an index-typed iter_arg that starts at 100.

// COLLAPSED-NOT: sparse_tensor.iterate

// CHECK: 106

#SV = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>

func.func @kernel(%A: tensor<8xi64, #SV>, %B: tensor<8xi64, #SV>) {
  %x1 = arith.constant 1 : index
  %x100 = arith.constant 100 : index
  %sA0 = sparse_tensor.extract_iteration_space %A lvls = 0 : tensor<8xi64, #SV> -> !sparse_tensor.iter_space<#SV, lvls = 0>
  %sB0 = sparse_tensor.extract_iteration_space %B lvls = 0 : tensor<8xi64, #SV> -> !sparse_tensor.iter_space<#SV, lvls = 0>
  %r = sparse_tensor.coiterate (%sA0, %sB0) at(%i) iter_args(%a = %x100) : (!sparse_tensor.iter_space<#SV, lvls = 0>, !sparse_tensor.iter_space<#SV, lvls = 0>) -> index
  case %itA0, %itB0 {
    %n = arith.addi %a, %x1 : index
    sparse_tensor.yield %n : index
  }
  case %itA0, _ {
    %n = arith.addi %a, %x1 : index
    sparse_tensor.yield %n : index
  }
  case _, %itB0 {
    %n = arith.addi %a, %x1 : index
    sparse_tensor.yield %n : index
  }
  vector.print %r : index
  return
}

func.func @main() {
  %dA = arith.constant dense<[0, 1, 0, 2, 0, 0, 3, 4]> : tensor<8xi64>
  %A = sparse_tensor.convert %dA : tensor<8xi64> to tensor<8xi64, #SV>
  %dB = arith.constant dense<[10, 20, 0, 0, 0, 30, 40, 0]> : tensor<8xi64>
  %B = sparse_tensor.convert %dB : tensor<8xi64> to tensor<8xi64, #SV>
  call @kernel(%A, %B) : (tensor<8xi64, #SV>, tensor<8xi64, #SV>) -> ()
  bufferization.dealloc_tensor %A : tensor<8xi64, #SV>
  bufferization.dealloc_tensor %B : tensor<8xi64, #SV>
  return
}
