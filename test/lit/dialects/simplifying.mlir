// DEFINE: %{toy} = %s --load-pass-plugin=%S/Inputs/toy.py
// RUN: passloom-opt %{toy} --canonicalize | FileCheck %s --check-prefixes=CHECK,FOLD
// RUN: passloom-opt %{toy} --cse | FileCheck %s --check-prefixes=CHECK,CSE
// RUN: passloom-check %{toy} --canonicalize --cse --lower-toy | FileCheck %s --check-prefix=SAME
// SAME: same:

// The sums fold through upstream's product, and wrap as an i8 does.
// CHECK-LABEL: @constants
// FOLD-NEXT: arith.constant 47 : i8
// FOLD-NEXT: return
// CSE-COUNT-2: "toy.sum"
func.func @constants() -> i8 {
  %c = arith.constant 100 : i8
  %0 = "toy.sum"(%c) {bias = 1} : (i8) -> i8
  %three = arith.constant 3 : i8
  %1 = arith.muli %0, %three : i8
  %2 = "toy.sum"(%1) : (i8) -> i8
  return %2 : i8
}

// CHECK-LABEL: @dead
// CHECK-NEXT: "toy.bump"
// CHECK-NEXT: "toy.bump"
// CHECK-NEXT: return
func.func @dead(%a: i32, %buffer: memref<2xi32>) {
  %0 = "toy.sum"(%a, %a) : (i32, i32) -> i32
  %1 = arith.muli %0, %0 : i32
  %2:2 = "toy.divmod"(%1, %a) : (i32, i32) -> (i32, i32)
  %3 = "toy.repeat"(%2#0) ({
  ^body(%x: i32):
    gpu.yield %x : i32
  }, {}) {times = 2} : (i32) -> i32
  "toy.bump"(%buffer) : (memref<2xi32>) -> ()
  "toy.bump"(%buffer) : (memref<2xi32>) -> ()
  return
}

// A pure op with an effect inside stays.
// CHECK-LABEL: @inner_effect
// CHECK-NEXT: "toy.repeat"
func.func @inner_effect(%a: i32, %buffer: memref<2xi32>) {
  %0 = "toy.repeat"(%a) ({
  ^body(%x: i32):
    "toy.bump"(%buffer) : (memref<2xi32>) -> ()
    gpu.yield %x : i32
  }, {}) {times = 3} : (i32) -> i32
  return
}

// CHECK-LABEL: @equal
// CHECK-NEXT: %[[NARROW:.*]] = "toy.clamp"
// CHECK-NEXT: %[[WIDE:.*]] = "toy.clamp"
// CHECK-NEXT: return %[[NARROW]], %[[NARROW]], %[[WIDE]]
func.func @equal(%a: i32) -> (i32, i32, i32) {
  %0 = "toy.clamp"(%a) {range = #toy.range<0, 9>} : (i32) -> i32
  %1 = "toy.clamp"(%a) {range = #toy.range<0, 9>} : (i32) -> i32
  %2 = "toy.clamp"(%a) {range = #toy.range<-9, 9>} : (i32) -> i32
  return %0, %1, %2 : i32, i32, i32
}

// What only one branch has computed does not serve the code after it.
// CHECK-LABEL: @branches
// CHECK-COUNT-2: "toy.divmod"
func.func @branches(%a: i32, %b: i32, %flag: i1) -> (i32, i32) {
  %0 = scf.if %flag -> i32 {
    %1:2 = "toy.divmod"(%a, %b) : (i32, i32) -> (i32, i32)
    scf.yield %1#0 : i32
  } else {
    scf.yield %a : i32
  }
  %2:2 = "toy.divmod"(%a, %b) : (i32, i32) -> (i32, i32)
  return %0, %2#1 : i32, i32
}
