// PageRank by power iteration. Row i of P gives the chance of following each link from page i.
// The rank that follows no link, such as that of a page without any, is shared among all pages.

!P = tensor<?x?xf64, #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>>
!v = tensor<?xf64>

func.func @pagerank(%P: !P, %damping: f64, %tolerance: f64) -> !v {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1.0 : f64
  %n = tensor.dim %P, %c0 : !P
  %count = arith.index_cast %n : index to i64
  %pages = arith.sitofp %count : i64 to f64
  %share = arith.divf %one, %pages : f64
  %uniform = tensor.splat %share[%n] : !v
  %ranks = scf.while (%old = %uniform) : (!v) -> !v {
    %zeros = tensor.splat %zero[%n] : !v
    %followed = linalg.vecmat ins(%old, %P : !v, !P) outs(%zeros : !v) -> !v
    %linked = func.call @sum(%followed) : (!v) -> f64
    %kept = arith.mulf %damping, %linked : f64
    %rest = arith.subf %one, %kept : f64
    %jump = arith.mulf %rest, %share : f64
    %new = linalg.map ins(%followed : !v) outs(%zeros : !v) (%rank: f64, %unused: f64) {
      %next = math.fma %damping, %rank, %jump : f64
      linalg.yield %next : f64
    }
    %change = func.call @distance(%old, %new) : (!v, !v) -> f64
    %goes_on = arith.cmpf ogt, %change, %tolerance : f64
    scf.condition(%goes_on) %new : !v
  } do {
  ^bb0(%new: !v):
    scf.yield %new : !v
  }
  return %ranks : !v
}

func.func private @sum(%x: !v) -> f64 {
  %zero = arith.constant dense<0.0> : tensor<f64>
  %sum = linalg.reduce { arith.addf } ins(%x : !v) outs(%zero : tensor<f64>) dimensions = [0]
  %result = tensor.extract %sum[] : tensor<f64>
  return %result : f64
}

// The sum of |x - y|
func.func private @distance(%x: !v, %y: !v) -> f64 {
  %zero = arith.constant dense<0.0> : tensor<f64>
  %sum = linalg.generic {
    indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
    iterator_types = ["reduction"]
  } ins(%x, %y : !v, !v) outs(%zero : tensor<f64>) {
  ^bb0(%a: f64, %b: f64, %so_far: f64):
    %difference = arith.subf %a, %b : f64
    %size = math.absf %difference : f64
    %more = arith.addf %so_far, %size : f64
    linalg.yield %more : f64
  } -> tensor<f64>
  %result = tensor.extract %sum[] : tensor<f64>
  return %result : f64
}
