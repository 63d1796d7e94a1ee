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

// -----

func.func @upward(%x: f32) -> f16 {
  // expected-error @below {{rounds only to the nearest even}}
  %narrow = arith.truncf %x upward : f32 to f16
  return %narrow : f16
}
