// RUN: passloom-check %s --loom-lower

// Upstream's inverse of this level map swaps the dimensions.

#B = #sparse_tensor.encoding<{ map = (i, j) -> (i floordiv 2 : dense, j : compressed, i mod 2 : dense) }>

func.func @size(%A: tensor<?x?xi64, #B>) -> index {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %A, %c0 : tensor<?x?xi64, #B>
  return %rows : index
}

func.func @each(%A: tensor<4x3xi64, #B>, %o: memref<4x3xi64>) {
  sparse_tensor.foreach in %A : tensor<4x3xi64, #B> do {
  ^bb0(%i: index, %j: index, %v: i64):
    memref.store %v, %o[%i, %j] : memref<4x3xi64>
  }
  return
}

func.func @concatenate(%A: tensor<4x3xi64, #B>) -> tensor<8x3xi64> {
  %r = sparse_tensor.concatenate %A, %A {dimension = 0 : index} : tensor<4x3xi64, #B>, tensor<4x3xi64, #B> to tensor<8x3xi64>
  return %r : tensor<8x3xi64>
}

func.func @translate(%a: index, %b: index, %c: index) -> (index, index) {
  %r:2 = sparse_tensor.crd_translate lvl_to_dim [%a, %b, %c] as #B : index, index
  return %r#0, %r#1 : index, index
}

func.func @constant() -> tensor<4x3xi64, #B> {
  %c = arith.constant dense<[[1,0,2],[0,0,0],[0,0,3],[4,0,0]]> : tensor<4x3xi64>
  %L = sparse_tensor.convert %c : tensor<4x3xi64> to tensor<4x3xi64, #B>
  return %L : tensor<4x3xi64, #B>
}

func.func @cast(%A: tensor<?x?xi64, #B>) -> tensor<?x?xi32, #B> {
  %r = sparse_tensor.convert %A : tensor<?x?xi64, #B> to tensor<?x?xi32, #B>
  return %r : tensor<?x?xi32, #B>
}
