// RUN: not passloom-opt %s --loom-refine-handles --loom-verify-handles 2>&1 | FileCheck %s
// CHECK: misuse_dtype_and_shape_mismatch.mlir:{{[0-9:]+}} error: {{.*}}operand 'x' of 'gpu.spmv' must be a dense vector of f16, but is a dense vector of i8
// CHECK: misuse_dtype_and_shape_mismatch.mlir:{{[0-9:]+}} note: created here

// A misuse that upstream 22 verifies and lowers (--gpu-to-llvm) without a diagnostic.
func.func @dtype_and_shape_mismatch(%p: memref<5xi32>, %c: memref<6xi32>, %a: memref<6xf64>, %x: memref<3xi8>, %y: memref<2xf32>, %buf: memref<?xi8>) {
  %c4 = arith.constant 4 : index
  %c6 = arith.constant 6 : index
  %c99 = arith.constant 99 : index
  %t0 = gpu.wait async
  %A, %t1 = gpu.create_csr async [%t0] %c4, %c4, %c6, %p, %c, %a : memref<5xi32>, memref<6xi32>, memref<6xf64>
  %X, %t2 = gpu.create_dn_tensor async [%t1] %x, %c99 : index into memref<3xi8>
  %Y, %t3 = gpu.create_dn_tensor async [%t2] %y, %c6 : index into memref<2xf32>
  %t4 = gpu.spmv async [%t3] %A, %X, %Y, %buf : memref<?xi8> into f16
  gpu.wait [%t4]
  return
}
