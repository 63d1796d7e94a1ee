// Products whose result is sparse: SpGEMM and SDDMM.

!S = tensor<?x?xf64, #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>>
!D = tensor<?x?xf64>

func.func @spgemm(%A: !S, %B: !S) -> !S {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %A, %c0 : !S
  %columns = tensor.dim %B, %c1 : !S
  %empty = tensor.empty(%rows, %columns) : !S
  %C = linalg.matmul ins(%A, %B : !S, !S) outs(%empty : !S) -> !S
  return %C : !S
}

// The entries of S, each times that entry of A B.
func.func @sddmm(%S: !S, %A: !D, %B: !D) -> !S {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %S, %c0 : !S
  %columns = tensor.dim %S, %c1 : !S
  %empty = tensor.empty(%rows, %columns) : !S
  %C = linalg.generic {
    indexing_maps = [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>,
                     affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%S, %A, %B : !S, !D, !D) outs(%empty : !S) {
  ^bb0(%s: f64, %a: f64, %b: f64, %sum: f64):
    %ab = arith.mulf %a, %b : f64
    %term = arith.mulf %s, %ab : f64
    %more = arith.addf %sum, %term : f64
    linalg.yield %more : f64
  } -> !S
  return %C : !S
}
