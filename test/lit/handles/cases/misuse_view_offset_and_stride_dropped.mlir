// RUN: not passloom-opt %s --loom-refine-handles --loom-verify-handles 2>&1 | FileCheck %s
// CHECK: misuse_view_offset_and_stride_dropped.mlir:{{[0-9:]+}} error: {{.*}}operand 'values' of 'loom.create_dnvec' is strided

// A misuse that upstream 22 verifies and lowers (--gpu-to-llvm) without a diagnostic.
func.func @view_offset_and_stride_dropped(%m: memref<4xf64, strided<[2], offset: 3>>, %n: index) {
  %t0 = gpu.wait async
  %v, %t1 = gpu.create_dn_tensor async [%t0] %m, %n : index into memref<4xf64, strided<[2], offset: 3>>
  %t2 = gpu.destroy_dn_tensor async [%t1] %v
  gpu.wait [%t2]
  return
}
