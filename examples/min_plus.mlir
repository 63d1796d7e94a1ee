// One step of shortest paths: y[i] = min(y[i], A[i, j] + x[j]) over the entries that A stores.

#CSR = #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>
#relax = {
  indexing_maps = [
    affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>
  ],
  iterator_types = ["parallel", "reduction"]
}

func.func @min_plus(%A: tensor<?x?xf64, #CSR>, %x: tensor<?xf64>, %y: tensor<?xf64>)
    -> tensor<?xf64> {
  %infinity = arith.constant 0x7FF0000000000000 : f64
  %result = linalg.generic #relax
      ins(%A, %x : tensor<?x?xf64, #CSR>, tensor<?xf64>) outs(%y : tensor<?xf64>) {
  ^bb0(%edge: f64, %distance: f64, %best: f64):
    %path = sparse_tensor.binary %edge, %distance : f64, f64 to f64
      overlap = {
      ^bb0(%a: f64, %b: f64):
        %sum = arith.addf %a, %b : f64
        sparse_tensor.yield %sum : f64
      }
      left = {}
      right = {}
    %new = sparse_tensor.reduce %best, %path, %infinity : f64 {
    ^bb0(%a: f64, %b: f64):
      %least = arith.minimumf %a, %b : f64
      sparse_tensor.yield %least : f64
    }
    linalg.yield %new : f64
  } -> tensor<?xf64>
  return %result : tensor<?xf64>
}
