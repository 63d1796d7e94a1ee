!dual = !dual.number<f64>

func.func private @power(%x: !dual, %n: index) -> !dual {
  %c1 = arith.constant 1 : index
  %power = scf.for %i = %c1 to %n step %c1 iter_args(%product = %x) -> !dual {
    %next = "dual.mul"(%product, %x) : (!dual, !dual) -> !dual
    scf.yield %next : !dual
  }
  return %power : !dual
}

// x to the power of 5, and its derivative.
func.func @fifth(%x: f64) -> (f64, f64) {
  %one = arith.constant 1.0 : f64
  %n = arith.constant 5 : index
  %variable = "dual.make"(%x, %one) : (f64, f64) -> !dual
  %y = call @power(%variable, %n) : (!dual, index) -> !dual
  %value = "dual.part"(%y) {which = "value"} : (!dual) -> f64
  %slope = "dual.part"(%y) {which = "slope"} : (!dual) -> f64
  return %value, %slope : f64, f64
}
