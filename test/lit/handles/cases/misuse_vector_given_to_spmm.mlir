// RUN: not passloom-opt %s --loom-refine-handles --loom-verify-handles 2>&1 | FileCheck %s
// CHECK: misuse_vector_given_to_spmm.mlir:{{[0-9:]+}} error: {{.*}}operand 'b' of 'gpu.spmm' must be a dense matrix of f64, but is a dense vector
// CHECK: misuse_vector_given_to_spmm.mlir:{{[0-9:]+}} note: created here

// A misuse that upstream 22 verifies and lowers (--gpu-to-llvm) without a diagnostic.
func.func @vector_given_to_spmm(%p: memref<?xi32>, %m: memref<?xf64>, %n: index, %buf: memref<?xi8>) {
  %t = gpu.wait async
  %A, %t0 = gpu.create_csr async [%t] %n, %n, %n, %p, %p, %m : memref<?xi32>, memref<?xi32>, memref<?xf64>
  %v, %t1 = gpu.create_dn_tensor async [%t0] %m, %n : index into memref<?xf64>
  %t2 = gpu.spmm async [%t1] %A, %v, %v, %buf : memref<?xi8> into f64
  %t3 = gpu.destroy_dn_tensor async [%t2] %v
  gpu.wait [%t3]
  return
}
