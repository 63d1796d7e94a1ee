// A fixed number of conjugate-gradient steps towards A x = b, starting from x = 0.
// Once the residual is down to the rounding error of b, the remaining steps leave x as it is.

!A = tensor<?x?xf64, #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>>
!v = tensor<?xf64>

func.func @solve(%A: !A, %b: !v, %steps: index) -> !v {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %n = tensor.dim %b, %c0 : !v
  %zeros = tensor.splat %zero[%n] : !v
  %start = call @dot(%b, %b) : (!v, !v) -> f64
  %epsilon_squared = arith.constant 1.0e-32 : f64
  %end:4 = scf.for %step = %c0 to %steps step %c1
      iter_args(%x = %zeros, %r = %b, %p = %b, %rr = %start) -> (!v, !v, !v, f64) {
    %Ap = linalg.matvec ins(%A, %p : !A, !v) outs(%zeros : !v) -> !v
    %pAp = func.call @dot(%p, %Ap) : (!v, !v) -> f64
    %remaining = func.call @ratio(%rr, %start) : (f64, f64) -> f64
    %has_converged = arith.cmpf ole, %remaining, %epsilon_squared : f64
    %live_rr = arith.select %has_converged, %zero, %rr : f64
    %alpha = func.call @ratio(%live_rr, %pAp) : (f64, f64) -> f64
    %minus_alpha = arith.negf %alpha : f64
    %next_x = func.call @axpy(%alpha, %p, %x) : (f64, !v, !v) -> !v
    %next_r = func.call @axpy(%minus_alpha, %Ap, %r) : (f64, !v, !v) -> !v
    %next_rr = func.call @dot(%next_r, %next_r) : (!v, !v) -> f64
    %beta = func.call @ratio(%next_rr, %live_rr) : (f64, f64) -> f64
    %next_p = func.call @axpy(%beta, %p, %next_r) : (f64, !v, !v) -> !v
    scf.yield %next_x, %next_r, %next_p, %next_rr : !v, !v, !v, f64
  }
  return %end#0 : !v
}

// a / b, or 0 if b is 0
func.func private @ratio(%a: f64, %b: f64) -> f64 {
  %zero = arith.constant 0.0 : f64
  %is_zero = arith.cmpf oeq, %b, %zero : f64
  %quotient = arith.divf %a, %b : f64
  %result = arith.select %is_zero, %zero, %quotient : f64
  return %result : f64
}

func.func private @dot(%x: !v, %y: !v) -> f64 {
  %zero = arith.constant dense<0.0> : tensor<f64>
  %sum = linalg.dot ins(%x, %y : !v, !v) outs(%zero : tensor<f64>) -> tensor<f64>
  %result = tensor.extract %sum[] : tensor<f64>
  return %result : f64
}

// a x + y
func.func private @axpy(%a: f64, %x: !v, %y: !v) -> !v {
  %result = linalg.map ins(%x, %y : !v, !v) outs(%y : !v) (%xi: f64, %yi: f64, %unused: f64) {
    %product = arith.mulf %a, %xi : f64
    %sum = arith.addf %product, %yi : f64
    linalg.yield %sum : f64
  }
  return %result : !v
}
