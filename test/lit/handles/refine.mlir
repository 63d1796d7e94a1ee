// RUN: passloom-opt %s --loom-refine-handles --loom-verify-handles | FileCheck %s

!dense = !gpu.sparse.dntensor_handle
!sparse = !gpu.sparse.spmat_handle

// CHECK: module attributes {loom.version = 1
// CHECK: func.func private @multiply(%{{.*}}: !loom.spmat<f32, "any">, %{{.*}}: !loom.dnmat<f32>, %{{.*}}, %[[ENV:.*]]: !loom.env)
// CHECK: "loom.spmm"(%[[ENV]], {{.*}}) {transpose_a = "transpose", transpose_b = "none"}
func.func private @multiply(%A: !sparse, %B: !dense, %w: memref<?xi8>) {
  gpu.spmm %A{TRANSPOSE}, %B, %B, %w : memref<?xi8> into f32
  return
}

// CHECK: func.func @root(%{{.*}}: memref<?xi8>) {
// CHECK-NEXT: %[[OWN:.*]] = "loom.create_env"()
// CHECK-COUNT-2: call @multiply({{.*}}, %[[OWN]])
// CHECK: "loom.destroy_env"(%[[OWN]])
// CHECK-NEXT: return
func.func @root(%n: index, %i: memref<?xi32>, %v: memref<?xf32>, %w: memref<?xi8>) {
  %csr = gpu.create_csr %n, %n, %n, %i, %i, %v : memref<?xi32>, memref<?xi32>, memref<?xf32>
  %coo = gpu.create_coo %n, %n, %n, %i, %i, %v : memref<?xi32>, memref<?xi32>, memref<?xf32>
  %B = gpu.create_dn_tensor %v, %n, %n : index, index into memref<?xf32>
  call @multiply(%csr, %B, %w) : (!sparse, !dense, memref<?xi8>) -> ()
  call @multiply(%coo, %B, %w) : (!sparse, !dense, memref<?xi8>) -> ()
  gpu.destroy_dn_tensor %B
  gpu.destroy_sp_mat %csr
  gpu.destroy_sp_mat %coo
  return
}
