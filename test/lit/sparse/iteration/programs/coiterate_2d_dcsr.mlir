// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// RUN: passloom-opt %s --loom-space-collapse | FileCheck %s --check-prefix=COLLAPSED

// Two-level union of two DCSR matrices, with iterate in the one-sided cases. Checksum h = 7h + row + value.

// COLLAPSED-COUNT-2: sparse_tensor.iterate
// COLLAPSED-NOT: sparse_tensor.iterate

// CHECK: 18536122

#DCSR = #sparse_tensor.encoding<{ map = (i, j) -> (i : compressed, j : compressed) }>

func.func @kernel(%A: tensor<4x6xi64, #DCSR>, %B: tensor<4x6xi64, #DCSR>) {
  %c0 = arith.constant 0 : i64
  %c7 = arith.constant 7 : i64
  %sA0 = sparse_tensor.extract_iteration_space %A lvls = 0 : tensor<4x6xi64, #DCSR> -> !sparse_tensor.iter_space<#DCSR, lvls = 0>
  %sB0 = sparse_tensor.extract_iteration_space %B lvls = 0 : tensor<4x6xi64, #DCSR> -> !sparse_tensor.iter_space<#DCSR, lvls = 0>
  %r = sparse_tensor.coiterate (%sA0, %sB0) at(%i) iter_args(%a = %c0) : (!sparse_tensor.iter_space<#DCSR, lvls = 0>, !sparse_tensor.iter_space<#DCSR, lvls = 0>) -> i64
  case %itA0, %itB0 {
    %sA1 = sparse_tensor.extract_iteration_space %A at %itA0 lvls = 1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 0> -> !sparse_tensor.iter_space<#DCSR, lvls = 1>
    %sB1 = sparse_tensor.extract_iteration_space %B at %itB0 lvls = 1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 0> -> !sparse_tensor.iter_space<#DCSR, lvls = 1>
    %r1 = sparse_tensor.coiterate (%sA1, %sB1) at(%j) iter_args(%a1 = %a) : (!sparse_tensor.iter_space<#DCSR, lvls = 1>, !sparse_tensor.iter_space<#DCSR, lvls = 1>) -> i64
    case %itA1, %itB1 {
      %va = sparse_tensor.extract_value %A at %itA1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 1>
      %vb = sparse_tensor.extract_value %B at %itB1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 1>
      %v = arith.addi %va, %vb : i64
      %h = arith.muli %a1, %c7 : i64
      %iw = arith.index_cast %i : index to i64
      %ih = arith.addi %h, %iw : i64
      %n = arith.addi %ih, %v : i64
      sparse_tensor.yield %n : i64
    }
    case %itA1, _ {
      %v = sparse_tensor.extract_value %A at %itA1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 1>
      %h = arith.muli %a1, %c7 : i64
      %iw = arith.index_cast %i : index to i64
      %ih = arith.addi %h, %iw : i64
      %n = arith.addi %ih, %v : i64
      sparse_tensor.yield %n : i64
    }
    case _, %itB1 {
      %v = sparse_tensor.extract_value %B at %itB1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 1>
      %h = arith.muli %a1, %c7 : i64
      %iw = arith.index_cast %i : index to i64
      %ih = arith.addi %h, %iw : i64
      %n = arith.addi %ih, %v : i64
      sparse_tensor.yield %n : i64
    }
    sparse_tensor.yield %r1 : i64
  }
  case %itA0, _ {
    %sA1 = sparse_tensor.extract_iteration_space %A at %itA0 lvls = 1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 0> -> !sparse_tensor.iter_space<#DCSR, lvls = 1>
    %r1 = sparse_tensor.iterate %itA1 in %sA1 iter_args(%a1 = %a) : !sparse_tensor.iter_space<#DCSR, lvls = 1> -> i64 {
      %v = sparse_tensor.extract_value %A at %itA1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 1>
      %h = arith.muli %a1, %c7 : i64
      %iw = arith.index_cast %i : index to i64
      %ih = arith.addi %h, %iw : i64
      %n = arith.addi %ih, %v : i64
      sparse_tensor.yield %n : i64
    }
    sparse_tensor.yield %r1 : i64
  }
  case _, %itB0 {
    %sB1 = sparse_tensor.extract_iteration_space %B at %itB0 lvls = 1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 0> -> !sparse_tensor.iter_space<#DCSR, lvls = 1>
    %r1 = sparse_tensor.iterate %itB1 in %sB1 iter_args(%a1 = %a) : !sparse_tensor.iter_space<#DCSR, lvls = 1> -> i64 {
      %v = sparse_tensor.extract_value %B at %itB1 : tensor<4x6xi64, #DCSR>, !sparse_tensor.iterator<#DCSR, lvls = 1>
      %h = arith.muli %a1, %c7 : i64
      %iw = arith.index_cast %i : index to i64
      %ih = arith.addi %h, %iw : i64
      %n = arith.addi %ih, %v : i64
      sparse_tensor.yield %n : i64
    }
    sparse_tensor.yield %r1 : i64
  }
  vector.print %r : i64
  return
}

func.func @main() {
  %dA = arith.constant dense<[[1, 0, 2, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 3, 0, 0, 0, 4], [5, 0, 0, 6, 0, 7]]> : tensor<4x6xi64>
  %A = sparse_tensor.convert %dA : tensor<4x6xi64> to tensor<4x6xi64, #DCSR>
  %dB = arith.constant dense<[[0, 0, 10, 0, 20, 0], [30, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 0, 0, 40, 0, 0]]> : tensor<4x6xi64>
  %B = sparse_tensor.convert %dB : tensor<4x6xi64> to tensor<4x6xi64, #DCSR>
  call @kernel(%A, %B) : (tensor<4x6xi64, #DCSR>, tensor<4x6xi64, #DCSR>) -> ()
  bufferization.dealloc_tensor %A : tensor<4x6xi64, #DCSR>
  bufferization.dealloc_tensor %B : tensor<4x6xi64, #DCSR>
  return
}
