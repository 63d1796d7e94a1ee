// RUN: passloom-opt %s --loom-lower=library | FileCheck %s
// CHECK: llvm.call @loom_rt_create_dnvec(
// CHECK: llvm.call @loom_rt_destroy_dnvec(

// The non-async form verifies, but --gpu-to-llvm leaves it in place and exits 0.
func.func @f(%m: memref<?xf64>, %n: index) {
  %v = gpu.create_dn_tensor %m, %n : index into memref<?xf64>
  gpu.destroy_dn_tensor %v
  return
}
