// y = A x, written into the caller's array, so that a call allocates nothing.

#CSR = #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>

func.func @spmv_into(%A: tensor<?x?xf64, #CSR>, %x: tensor<?xf64>, %y: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %rows = tensor.dim %A, %c0 : tensor<?x?xf64, #CSR>
  %zeros = tensor.splat %zero[%rows] : tensor<?xf64>
  %product = linalg.matvec ins(%A, %x : tensor<?x?xf64, #CSR>, tensor<?xf64>)
                           outs(%zeros : tensor<?xf64>) -> tensor<?xf64>
  bufferization.materialize_in_destination %product in restrict writable %y
      : (tensor<?xf64>, memref<?xf64>) -> ()
  return
}
