// RUN: passloom-check %s --loom-lower
// ARGS: @up(9223372036854775807, -1)
// ARGS: @up(-9223372036854775808, 3)
// ARGS: @up(7, 2)
// ARGS: @down(-9223372036854775807, -1)
// ARGS: @down(-9223372036854775808, -3)
// ARGS: @down(-7, 2)

func.func @up(%a: index, %b: index) -> index {
  %quotient = index.ceildivs %a, %b
  return %quotient : index
}

func.func @down(%a: index, %b: index) -> index {
  %quotient = index.floordivs %a, %b
  return %quotient : index
}
