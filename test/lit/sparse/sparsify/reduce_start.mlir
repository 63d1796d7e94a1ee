// RUN: passloom-opt %s --loom-sparsify --verify-diagnostics -o /dev/null
// RUN: passloom-run %s | %check-output

// A product starts from `outs`, where upstream would start from the identity.
// CHECK: 0
// CHECK: 6
// CHECK: 12

!V = tensor<4xf32, #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>>
#product = {
  indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>], iterator_types = ["reduction"]
}

func.func @main() {
  %dense = arith.constant dense<[2.0, 0.0, 3.0, 0.0]> : tensor<4xf32>
  %v = sparse_tensor.convert %dense : tensor<4xf32> to !V
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %zeros = arith.constant dense<0.0> : tensor<f32>
  %ones = arith.constant dense<1.0> : tensor<f32>
  %twos = linalg.fill ins(%two : f32) outs(%zeros : tensor<f32>) -> tensor<f32>
  // expected-remark @+1 {{starts from the constant in 'outs', which is not its identity}}
  %from_zeros = linalg.generic #product ins(%v : !V) outs(%zeros : tensor<f32>) {
    ^bb0(%a: f32, %so_far: f32):
      %stored = sparse_tensor.unary %a : f32 to f32
        present = { ^bb0(%x: f32): sparse_tensor.yield %x : f32 } absent = {}
      %r = sparse_tensor.reduce %so_far, %stored, %one : f32 {
        ^bb0(%x: f32, %y: f32):
          %p = arith.mulf %x, %y : f32
          sparse_tensor.yield %p : f32
      }
      linalg.yield %r : f32
  } -> tensor<f32>
  %of_zeros = tensor.extract %from_zeros[] : tensor<f32>
  vector.print %of_zeros : f32
  %from_ones = linalg.generic #product ins(%v : !V) outs(%ones : tensor<f32>) {
    ^bb0(%a: f32, %so_far: f32):
      %stored = sparse_tensor.unary %a : f32 to f32
        present = { ^bb0(%x: f32): sparse_tensor.yield %x : f32 } absent = {}
      %r = sparse_tensor.reduce %so_far, %stored, %one : f32 {
        ^bb0(%x: f32, %y: f32):
          %p = arith.mulf %x, %y : f32
          sparse_tensor.yield %p : f32
      }
      linalg.yield %r : f32
  } -> tensor<f32>
  %of_ones = tensor.extract %from_ones[] : tensor<f32>
  vector.print %of_ones : f32
  // expected-remark @+1 {{starts from the constant in 'outs', which is not its identity}}
  %from_twos = linalg.generic #product ins(%v : !V) outs(%twos : tensor<f32>) {
    ^bb0(%a: f32, %so_far: f32):
      %stored = sparse_tensor.unary %a : f32 to f32
        present = { ^bb0(%x: f32): sparse_tensor.yield %x : f32 } absent = {}
      %r = sparse_tensor.reduce %so_far, %stored, %one : f32 {
        ^bb0(%x: f32, %y: f32):
          %p = arith.mulf %x, %y : f32
          sparse_tensor.yield %p : f32
      }
      linalg.yield %r : f32
  } -> tensor<f32>
  %of_twos = tensor.extract %from_twos[] : tensor<f32>
  vector.print %of_twos : f32
  return
}
