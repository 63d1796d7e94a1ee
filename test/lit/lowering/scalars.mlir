// RUN: passloom-opt %s --split-input-file --loom-expand-scalars --verify-diagnostics
// RUN: sed '/^\/\/ ---/,$d' %s | passloom-opt --loom-lower | %execute | %check-output

func.func @main() {
  %low = arith.constant -1.0 : f32
  %high = arith.constant 0.5 : f32
  %numbers = arith.constant dense<[0x7F800000, 1.4e-45, -3.0, 0.25]> : tensor<4xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  scf.for %at = %c0 to %c4 step %c1 {
    %x = tensor.extract %numbers[%at] : tensor<4xf32>
    %is_infinite = math.isinf %x : f32
    %is_normal = math.isnormal %x : f32
    %classes = vector.from_elements %is_infinite, %is_normal : vector<2xi1>
    vector.print %classes : vector<2xi1>
    %clamped = math.clampf %x to [%low, %high] : f32
    vector.print %clamped : f32
  }
  %tiny = arith.constant 1.0e-30 : f32
  %zero = arith.constant 0.0 : f32
  func.call @near_zero(%tiny, %zero) : (f32, f32) -> ()
  return
}

func.func @near_zero(%tiny: f32, %zero: f32) {
  %minus_zero = arith.negf %zero : f32
  %expm1 = math.expm1 %tiny : f32
  %log1p = math.log1p %tiny : f32
  %larger = arith.maximumf %zero, %minus_zero : f32
  %smaller = arith.minimumf %minus_zero, %zero : f32
  %all = vector.from_elements %expm1, %log1p, %larger, %smaller : vector<4xf32>
  vector.print %all : vector<4xf32>
  return
}
// CHECK: ( 1, 0 )
// CHECK-NEXT: 0.5
// CHECK-NEXT: ( 0, 0 )
// CHECK-NEXT: 1.4013e-45
// CHECK-NEXT: ( 0, 1 )
// CHECK-NEXT: -1
// CHECK-NEXT: ( 0, 1 )
// CHECK-NEXT: 0.25
// CHECK-NEXT: ( 1e-30, 1e-30, 0, -0 )

// -----

func.func @upward(%x: f32) -> f16 {
  // expected-error @below {{rounds only to the nearest even}}
  %narrow = arith.truncf %x upward : f32 to f16
  return %narrow : f16
}
