// `canonicalize` joins the two products, and drops the one with 1.0.

func.func @scale(%x: i32, %y: f64) -> (i32, f64) {
  %eight = arith.constant 8 : i32
  %one = arith.constant 1.0 : f64
  %a = arith.muli %x, %eight : i32
  %b = arith.muli %a, %eight : i32
  %same = arith.mulf %y, %one : f64
  return %b, %same : i32, f64
}
