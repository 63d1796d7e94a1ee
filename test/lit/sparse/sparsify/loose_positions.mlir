// RUN: passloom-check %s --loom-sparsify

// Every position of a loose level is written, even the last, which only a print reads.

#CSR = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
#L = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : loose_compressed) }>

func.func @print(%A: tensor<4x3xi64, #CSR>) {
  %L = sparse_tensor.convert %A : tensor<4x3xi64, #CSR> to tensor<4x3xi64, #L>
  sparse_tensor.print %L : tensor<4x3xi64, #L>
  return
}
