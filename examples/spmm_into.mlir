// C = A B, written into the caller's array, so that a call allocates nothing.

#CSR = #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>

func.func @spmm_into(%A: tensor<?x?xf64, #CSR>, %B: tensor<?x?xf64>, %C: memref<?x?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %rows = tensor.dim %A, %c0 : tensor<?x?xf64, #CSR>
  %columns = tensor.dim %B, %c1 : tensor<?x?xf64>
  %zeros = tensor.splat %zero[%rows, %columns] : tensor<?x?xf64>
  %product = linalg.matmul ins(%A, %B : tensor<?x?xf64, #CSR>, tensor<?x?xf64>)
                           outs(%zeros : tensor<?x?xf64>) -> tensor<?x?xf64>
  bufferization.materialize_in_destination %product in restrict writable %C
      : (tensor<?x?xf64>, memref<?x?xf64>) -> ()
  return
}
