// RUN: passloom-opt %s --loom-lower --split-input-file --verify-diagnostics

func.func @softmax(%m: memref<4xf32>) {
  // expected-error @+1 {{'linalg.softmax' has no lowering to LLVM}}
  linalg.softmax dimension(0) ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  return
}

// -----

!V = tensor<4xf32, #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>>
func.func @bare(%v: !V) -> memref<4xf32> {
  // expected-error @+1 {{'bufferization.to_buffer' cannot take a sparse tensor}}
  %m = bufferization.to_buffer %v : !V to memref<4xf32>
  return %m : memref<4xf32>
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
