// RUN: passloom-opt %s --loom-lower | %execute | %check-output

// CHECK: ( 1, 1, 0 )
// CHECK: 0

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %false = arith.constant false
  %true = arith.constant true
  %flags = arith.constant dense<[true, false, false]> : tensor<3xi1>
  %marked = call @mark(%flags, %c1) : (tensor<3xi1>, index) -> tensor<3xi1>
  %all = vector.transfer_read %marked[%c0], %false : tensor<3xi1>, vector<3xi1>
  vector.print %all : vector<3xi1>
  %old = tensor.extract %flags[%c1] : tensor<3xi1>
  vector.print %old : i1
  return
}

func.func @mark(%flags: tensor<3xi1>, %at: index) -> tensor<3xi1> {
  %true = arith.constant true
  %marked = tensor.insert %true into %flags[%at] : tensor<3xi1>
  return %marked : tensor<3xi1>
}
