// RUN: passloom-opt %s --loom-free-buffers | FileCheck %s

// What an external function returns is ours only if the program frees it.

func.func private @external() -> memref<4xf32>

// CHECK-LABEL: func.func @borrow
// CHECK: call @external() : () -> memref<4xf32>
// CHECK-NEXT: %[[OWN:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy
// CHECK-NEXT: memref.dealloc %[[OWN]]
// CHECK-NEXT: return
func.func @borrow() {
  %borrowed = call @external() : () -> memref<4xf32>
  %own = memref.alloc() : memref<4xf32>
  memref.copy %own, %borrowed : memref<4xf32> to memref<4xf32>
  return
}

// CHECK-LABEL: func.func @take
// CHECK: memref.dealloc
// CHECK-NEXT: return
func.func @take() {
  %taken = call @external() : () -> memref<4xf32>
  memref.dealloc %taken : memref<4xf32>
  return
}

// The caller frees a result, so it gets a copy.
// CHECK-LABEL: func.func @hand_on
// CHECK: %[[COPY:.*]] = bufferization.clone
// CHECK-NEXT: return %[[COPY]]
func.func @hand_on() -> memref<4xf32> {
  %borrowed = call @external() : () -> memref<4xf32>
  return %borrowed : memref<4xf32>
}
