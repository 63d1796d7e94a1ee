// The greatest element of each row, and its first column. An absent entry counts as zero.
#csr = #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>
!Matrix = tensor<?x?xf64, #csr>
#element = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

func.func @argmax(%A: !Matrix) -> (tensor<?xf64>, tensor<?xindex>) {
  %c0 = arith.constant 0 : index
  %least = arith.constant 0xFFF0000000000000 : f64
  %rows = tensor.dim %A, %c0 : !Matrix
  %maxima = tensor.splat %least[%rows] : tensor<?xf64>
  %columns = tensor.splat %c0[%rows] : tensor<?xindex>
  %result:2 = linalg.generic
      {indexing_maps = [#element, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%A : !Matrix) outs(%maxima, %columns : tensor<?xf64>, tensor<?xindex>) {
  ^bb0(%a: f64, %best: f64, %at: index):
    %j = linalg.index 1 : index
    %is_better = arith.cmpf ogt, %a, %best : f64
    %maximum = arith.select %is_better, %a, %best : f64
    %column = arith.select %is_better, %j, %at : index
    linalg.yield %maximum, %column : f64, index
  } -> (tensor<?xf64>, tensor<?xindex>)
  return %result#0, %result#1 : tensor<?xf64>, tensor<?xindex>
}
