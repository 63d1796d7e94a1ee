// RUN: not passloom-opt %s --loom-refine-handles --loom-verify-handles 2>&1 | FileCheck %s
// CHECK: misuse_use_after_destroy.mlir:{{[0-9:]+}} error: {{.*}}operand 'x' of 'loom.spmv' is used after it is destroyed
// CHECK: misuse_use_after_destroy.mlir:{{[0-9:]+}} note: destroyed here

// A misuse that upstream 22 verifies and lowers (--gpu-to-llvm) without a diagnostic.
func.func @use_after_destroy(%A: !gpu.sparse.spmat_handle, %m: memref<?xf64>, %n: index, %buf: memref<?xi8>) {
  %t0 = gpu.wait async
  %v, %t1 = gpu.create_dn_tensor async [%t0] %m, %n : index into memref<?xf64>
  %t2 = gpu.destroy_dn_tensor async [%t1] %v
  %t3 = gpu.spmv async [%t2] %A, %v, %v, %buf : memref<?xi8> into f64
  gpu.wait [%t3]
  return
}
