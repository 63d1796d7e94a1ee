// RUN: not passloom-opt %s --loom-refine-handles --loom-verify-handles 2>&1 | FileCheck %s
// CHECK: rank3_crash.mlir:{{[0-9:]+}} error: {{.*}}unsupported rank 3

// Verifies, then --gpu-to-llvm asserts: a dense tensor handle with three dimensions.
func.func @f(%m: memref<?xf64>, %n: index) {
  %t0 = gpu.wait async
  %v, %t1 = gpu.create_dn_tensor async [%t0] %m, %n, %n, %n : index, index, index into memref<?xf64>
  gpu.wait [%t1]
  return
}
