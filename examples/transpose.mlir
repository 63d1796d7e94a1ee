// The transpose of a CSR matrix, in CSR too: a counting sort of the entries by their columns.

!CSR = tensor<?x?xf64, #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>>

func.func @transpose(%A: !CSR) -> !CSR {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %A, %c0 : !CSR
  %columns = tensor.dim %A, %c1 : !CSR
  %empty = tensor.empty(%columns, %rows) : !CSR
  %T = linalg.transpose ins(%A : !CSR) outs(%empty : !CSR) permutation = [1, 0]
  return %T : !CSR
}
