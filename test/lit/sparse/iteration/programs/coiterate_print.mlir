// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// RUN: passloom-opt %s --loom-space-collapse | FileCheck %s --check-prefix=COLLAPSED

// Union with vector.print inside the cases. Prints an order-sensitive checksum (h = 7h + coordinates + value).

// COLLAPSED-NOT: sparse_tensor.iterate

// CHECK: 10
// CHECK: 21
// CHECK: 2
// CHECK: 30
// CHECK: 43
// CHECK: 4
// CHECK: 224676

#SV = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>

func.func @kernel(%A: tensor<8xi64, #SV>, %B: tensor<8xi64, #SV>) {
  %c0 = arith.constant 0 : i64
  %c7 = arith.constant 7 : i64
  %sA0 = sparse_tensor.extract_iteration_space %A lvls = 0 : tensor<8xi64, #SV> -> !sparse_tensor.iter_space<#SV, lvls = 0>
  %sB0 = sparse_tensor.extract_iteration_space %B lvls = 0 : tensor<8xi64, #SV> -> !sparse_tensor.iter_space<#SV, lvls = 0>
  %r = sparse_tensor.coiterate (%sA0, %sB0) at(%i) iter_args(%a = %c0) : (!sparse_tensor.iter_space<#SV, lvls = 0>, !sparse_tensor.iter_space<#SV, lvls = 0>) -> i64
  case %itA0, %itB0 {
    %va = sparse_tensor.extract_value %A at %itA0 : tensor<8xi64, #SV>, !sparse_tensor.iterator<#SV, lvls = 0>
    %vb = sparse_tensor.extract_value %B at %itB0 : tensor<8xi64, #SV>, !sparse_tensor.iterator<#SV, lvls = 0>
    %v = arith.addi %va, %vb : i64
    vector.print %v : i64
    %h = arith.muli %a, %c7 : i64
    %iw = arith.index_cast %i : index to i64
    %ih = arith.addi %h, %iw : i64
    %n = arith.addi %ih, %v : i64
    sparse_tensor.yield %n : i64
  }
  case %itA0, _ {
    %v = sparse_tensor.extract_value %A at %itA0 : tensor<8xi64, #SV>, !sparse_tensor.iterator<#SV, lvls = 0>
    vector.print %v : i64
    %h = arith.muli %a, %c7 : i64
    %iw = arith.index_cast %i : index to i64
    %ih = arith.addi %h, %iw : i64
    %n = arith.addi %ih, %v : i64
    sparse_tensor.yield %n : i64
  }
  case _, %itB0 {
    %v = sparse_tensor.extract_value %B at %itB0 : tensor<8xi64, #SV>, !sparse_tensor.iterator<#SV, lvls = 0>
    vector.print %v : i64
    %h = arith.muli %a, %c7 : i64
    %iw = arith.index_cast %i : index to i64
    %ih = arith.addi %h, %iw : i64
    %n = arith.addi %ih, %v : i64
    sparse_tensor.yield %n : i64
  }
  vector.print %r : i64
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
