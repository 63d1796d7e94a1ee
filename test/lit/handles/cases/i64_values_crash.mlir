// RUN: not passloom-opt %s --loom-refine-handles --loom-verify-handles 2>&1 | FileCheck %s
// CHECK: i64_values_crash.mlir:{{[0-9:]+}} error: {{.*}}unsupported element type i64

// Verifies, then --gpu-to-llvm aborts: an element type with no cuSPARSE code.
func.func @f(%m: memref<?xi64>, %n: index) {
  %t0 = gpu.wait async
  %v, %t1 = gpu.create_dn_tensor async [%t0] %m, %n : index into memref<?xi64>
  gpu.wait [%t1]
  return
}
