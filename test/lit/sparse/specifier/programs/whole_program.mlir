// RUN: passloom-opt %s --loom-lower | %execute | %check-output

// Specifiers made by sparse-tensor-codegen: builds a CSR matrix, prints nnz, a level size and the sum.

// CHECK: 4
// CHECK: 4
// CHECK: 10

#E = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>

func.func @main() {
  %c1 = arith.constant 1 : index
  %z = arith.constant 0 : i64
  %d = arith.constant dense<[[1, 0, 2, 0], [0, 0, 0, 0], [0, 3, 0, 4]]> : tensor<3x4xi64>
  %A = sparse_tensor.convert %d : tensor<3x4xi64> to tensor<?x?xi64, #E>
  %n = sparse_tensor.number_of_entries %A : tensor<?x?xi64, #E>
  %l = sparse_tensor.lvl %A, %c1 : tensor<?x?xi64, #E>
  %s = sparse_tensor.foreach in %A init(%z) : tensor<?x?xi64, #E>, i64 -> i64 do {
  ^bb0(%i: index, %j: index, %v: i64, %a: i64):
    %t = arith.addi %a, %v : i64
    sparse_tensor.yield %t : i64
  }
  vector.print %n : index
  vector.print %l : index
  vector.print %s : i64
  bufferization.dealloc_tensor %A : tensor<?x?xi64, #E>
  return
}
