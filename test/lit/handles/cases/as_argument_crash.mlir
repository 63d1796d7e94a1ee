// RUN: passloom-opt %s --loom-lower=library | FileCheck %s
// CHECK: llvm.call @loom_rt_spmm(

// Verifies, then --gpu-to-llvm segfaults: the sparse handle given to spmm is a function argument.
func.func @f(%A: !gpu.sparse.spmat_handle, %B: !gpu.sparse.dntensor_handle, %C: !gpu.sparse.dntensor_handle, %buf: memref<?xi8>) {
  %t0 = gpu.wait async
  %t1 = gpu.spmm async [%t0] %A, %B, %C, %buf : memref<?xi8> into f64
  gpu.wait [%t1]
  return
}
