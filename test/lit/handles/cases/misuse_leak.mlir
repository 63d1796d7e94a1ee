// RUN: not passloom-opt %s --loom-refine-handles --loom-verify-handles 2>&1 | FileCheck %s
// CHECK: misuse_leak.mlir:{{[0-9:]+}} error: {{.*}}creates leaks
// CHECK: misuse_leak.mlir:{{[0-9:]+}} note: still alive here

// A misuse that upstream 22 verifies and lowers (--gpu-to-llvm) without a diagnostic.
func.func @leak(%m: memref<?xf64>, %n: index) {
  %t0 = gpu.wait async
  %v, %t1 = gpu.create_dn_tensor async [%t0] %m, %n : index into memref<?xf64>
  gpu.wait [%t1]
  return
}
