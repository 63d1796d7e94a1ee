// RUN: passloom-opt %s --loom-lower=library | FileCheck %s
// CHECK: llvm.call @loom_rt_spmv(
// CHECK: llvm.call @loom_rt_spmm(
// CHECK: llvm.call @loom_rt_spgemm(
// CHECK: llvm.call @loom_rt_sddmm(

// CSR kernels that --sparse-gpu-codegen=num-threads=0 turns into library calls (generalize named ops first).
#CSR = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32}>
func.func @spmv(%A: tensor<?x?xf64, #CSR>, %x: tensor<?xf64>, %y: tensor<?xf64>) -> tensor<?xf64> {
  %r = linalg.matvec ins(%A, %x : tensor<?x?xf64, #CSR>, tensor<?xf64>) outs(%y : tensor<?xf64>) -> tensor<?xf64>
  return %r : tensor<?xf64>
}
func.func @spmm(%A: tensor<?x?xf64, #CSR>, %B: tensor<?x?xf64>, %C: tensor<?x?xf64>) -> tensor<?x?xf64> {
  %r = linalg.matmul ins(%A, %B : tensor<?x?xf64, #CSR>, tensor<?x?xf64>) outs(%C : tensor<?x?xf64>) -> tensor<?x?xf64>
  return %r : tensor<?x?xf64>
}
func.func @spgemm(%A: tensor<8x8xf64, #CSR>, %B: tensor<8x8xf64, #CSR>) -> tensor<8x8xf64, #CSR> {
  %e = tensor.empty() : tensor<8x8xf64, #CSR>
  %r = linalg.matmul ins(%A, %B : tensor<8x8xf64, #CSR>, tensor<8x8xf64, #CSR>) outs(%e : tensor<8x8xf64, #CSR>) -> tensor<8x8xf64, #CSR>
  return %r : tensor<8x8xf64, #CSR>
}
func.func @sddmm(%S: tensor<?x?xf64, #CSR>, %A: tensor<?x?xf64>, %B: tensor<?x?xf64>) -> tensor<?x?xf64, #CSR> {
  %r = linalg.generic {indexing_maps = [affine_map<(i,j,k)->(i,k)>, affine_map<(i,j,k)->(k,j)>, affine_map<(i,j,k)->(i,j)>], iterator_types = ["parallel","parallel","reduction"]}
    ins(%A, %B : tensor<?x?xf64>, tensor<?x?xf64>) outs(%S : tensor<?x?xf64, #CSR>) {
  ^bb0(%a: f64, %b: f64, %s: f64):
    %z = arith.constant 0.0 : f64
    %u = sparse_tensor.unary %s : f64 to f64 present = {
      ^bb0(%p: f64):
        %m = arith.mulf %a, %b : f64
        sparse_tensor.yield %m : f64
      } absent = {}
    %t = sparse_tensor.reduce %s, %u, %z : f64 {
      ^bb0(%p: f64, %q: f64):
        %n = arith.addf %p, %q : f64
        sparse_tensor.yield %n : f64
    }
    linalg.yield %t : f64
  } -> tensor<?x?xf64, #CSR>
  return %r : tensor<?x?xf64, #CSR>
}
