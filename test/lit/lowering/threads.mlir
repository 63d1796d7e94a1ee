// The stock runner executes a threaded module, pool included, and exits cleanly.
// RUN: passloom-opt %s --loom-lower=threads=3 > %t
// RUN: FileCheck %s --check-prefix=POOL < %t
// RUN: %execute %t | %check-output

// POOL: llvm.call @loom_parallel
// POOL: llvm.call @pthread_create

// The sum of i over 0 <= j <= i < 600 is the sum of i (i + 1).
// CHECK: 71999800

#CSR = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>

func.func @main() {
  %zero = arith.constant 0 : i64
  %dense = tensor.generate {
  ^bb0(%i: index, %j: index):
    %is_lower = arith.cmpi ule, %j, %i : index
    %row = arith.index_cast %i : index to i64
    %v = arith.select %is_lower, %row, %zero : i64
    tensor.yield %v : i64
  } : tensor<600x600xi64>
  %A = sparse_tensor.convert %dense : tensor<600x600xi64> to tensor<600x600xi64, #CSR>
  %init = arith.constant dense<0> : tensor<i64>
  %sum = linalg.reduce { arith.addi } ins(%A : tensor<600x600xi64, #CSR>) outs(%init : tensor<i64>) dimensions = [0, 1]
  %total = tensor.extract %sum[] : tensor<i64>
  vector.print %total : i64
  return
}
