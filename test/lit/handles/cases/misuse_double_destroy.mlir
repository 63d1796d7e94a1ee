// RUN: not passloom-opt %s --loom-refine-handles --loom-verify-handles 2>&1 | FileCheck %s
// CHECK: misuse_double_destroy.mlir:{{[0-9:]+}} error: {{.*}}operand 'vector' of 'loom.destroy_dnvec' is destroyed twice
// CHECK: misuse_double_destroy.mlir:{{[0-9:]+}} note: first destroyed here

// A misuse that upstream 22 verifies and lowers (--gpu-to-llvm) without a diagnostic.
func.func @double_destroy(%m: memref<?xf64>, %n: index) {
  %t0 = gpu.wait async
  %v, %t1 = gpu.create_dn_tensor async [%t0] %m, %n : index into memref<?xf64>
  %t2 = gpu.destroy_dn_tensor async [%t1] %v
  %t3 = gpu.destroy_dn_tensor async [%t2] %v
  gpu.wait [%t3]
  return
}
