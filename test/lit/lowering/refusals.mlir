// RUN: passloom-opt %s --loom-lower --split-input-file --verify-diagnostics

!B = tensor<2x2xf32, #sparse_tensor.encoding<{ map = (i, j) -> (i : batch, j : compressed) }>>
func.func @to_batch(%d: tensor<2x2xf32>) -> !B {
  // expected-error @+1 {{cannot build a tensor with a batch level}}
  %b = sparse_tensor.convert %d : tensor<2x2xf32> to !B
  return %b : !B
}

// -----

!V = tensor<4xf32, #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>>
func.func @choose(%c: i1, %a: !V, %b: !V) -> !V {
  // expected-error @+1 {{'cf.cond_br' cannot take a sparse tensor: use scf}}
  cf.cond_br %c, ^done(%a : !V), ^done(%b : !V)
^done(%v: !V):
  return %v : !V
}

// -----

!V = tensor<4xf32, #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>>
func.func @two_results(%v: !V, %s: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  // expected-error @+1 {{cannot sparsify 'linalg.reduce': one of its results depends on another}}
  %r:2 = linalg.reduce ins(%v, %v : !V, !V) outs(%s, %s : tensor<f32>, tensor<f32>) dimensions = [0]
      (%a: f32, %b: f32, %c: f32, %d: f32) { linalg.yield %d, %c : f32, f32 }
  return %r#0, %r#1 : tensor<f32>, tensor<f32>
}

// -----

func.func @softmax(%m: memref<4xf32>) {
  // expected-error @+1 {{'linalg.softmax' has no lowering to LLVM}}
  linalg.softmax dimension(0) ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  return
}

// -----

!V = tensor<4xf32, #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>>
!W = tensor<8xf32, #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>>
func.func @join(%v: !V) -> !W {
  // expected-error @+1 {{'tensor.concat' cannot take a sparse tensor: use 'sparse_tensor.concatenate'}}
  %w = tensor.concat dim(0) %v, %v : (!V, !V) -> !W
  return %w : !W
}

// -----

#B = #sparse_tensor.encoding<{ map = (i, j) -> (i floordiv 2 : dense, j : compressed, i mod 2 : dense) }>
func.func @print(%a: tensor<?x?xf32, #B>) {
  // expected-error @+1 {{only some dimensions are split into blocks}}
  sparse_tensor.print %a : tensor<?x?xf32, #B>
  return
}

// -----

module {
  module @inner {
    // expected-error @below {{a function on tensors cannot be in a nested module}}
    func.func @first(%x: tensor<?xf64>, %i: index) -> f64 {
      %element = tensor.extract %x[%i] : tensor<?xf64>
      return %element : f64
    }
  }
}
