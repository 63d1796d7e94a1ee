// Version 1 of the dialect, as users store it. Later releases must read this file as it is.

// RUN: passloom-opt %s --loom-verify-handles --emit-bytecode | passloom-opt | FileCheck %s
// RUN: mlir-opt --irdl-file=%irdl %s | FileCheck %s
// RUN: sed 's/version = 1/version = 2/' %s | not passloom-opt --loom-verify-handles 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NEWER
// RUN: sed 's/^!vector = .*/!vector = !loom.dnmat<f32>/' %s | not mlir-opt --irdl-file=%irdl 2>&1 \
// RUN:   | FileCheck %s --check-prefix=KIND

// CHECK: @every_op(%{{.*}}: !loom.env, %{{.*}}: !loom.dnvec<f32>, %{{.*}}: !loom.dnmat<f32>, %{{.*}}: !loom.spmat<f32, "any">
// NEWER: cannot read version 2
// KIND: error: expected base type 'loom.dnvec' but got '!loom.dnmat<f32>'

!vector = !loom.dnvec<f32>
!matrix = !loom.dnmat<f32>
!sparse = !loom.spmat<f32, "any">
!values = memref<?xf32>
!indices = memref<?xi32>
!token = !gpu.async.token

module attributes {loom.version = 1} {
  func.func @every_op(%env: !loom.env, %x: !vector, %B: !matrix, %S: !sparse, %s: f32, %n: index,
                      %v: !values, %i: !indices, %w: memref<?xi8>) {
    %e = "loom.create_env"() : () -> !loom.env
    %y, %t0 = "loom.create_dnvec"(%v, %n) : (!values, index) -> (!vector, !token)
    %C = "loom.create_dnmat"(%v, %n, %n) : (!values, index, index) -> !matrix
    %R = "loom.create_csr"(%n, %n, %n, %i, %i, %v) : (index, index, index, !indices, !indices, !values) -> !loom.spmat<f32, "csr">
    %K = "loom.create_csc"(%n, %n, %n, %i, %i, %v) : (index, index, index, !indices, !indices, !values) -> !loom.spmat<f32, "csc">
    %O = "loom.create_coo"(%n, %n, %n, %i, %i, %v) : (index, index, index, !indices, !indices, !values) -> !loom.spmat<f32, "coo">
    %0, %t1 = "loom.spmv_buffer_size"(%t0, %env, %s, %S, %x, %s, %y) {transpose_a = "conjugate"} : (!token, !loom.env, f32, !sparse, !vector, f32, !vector) -> (index, !token)
    %t2 = "loom.spmv"(%t0, %t1, %env, %s, %S, %x, %s, %y, %w) {transpose_a = "conjugate"} : (!token, !token, !loom.env, f32, !sparse, !vector, f32, !vector, memref<?xi8>) -> !token
    gpu.wait [%t2]
    %1 = "loom.spmm_buffer_size"(%env, %s, %S, %B, %s, %C) {transpose_a = "none", transpose_b = "transpose"} : (!loom.env, f32, !sparse, !matrix, f32, !matrix) -> index
    "loom.spmm"(%env, %s, %S, %B, %s, %C, %w) {transpose_a = "none", transpose_b = "transpose"} : (!loom.env, f32, !sparse, !matrix, f32, !matrix, memref<?xi8>) -> ()
    %2 = "loom.sddmm_buffer_size"(%env, %s, %B, %C, %s, %S) {transpose_a = "none", transpose_b = "none"} : (!loom.env, f32, !matrix, !matrix, f32, !sparse) -> index
    "loom.sddmm"(%env, %s, %B, %C, %s, %S, %w) {transpose_a = "none", transpose_b = "none"} : (!loom.env, f32, !matrix, !matrix, f32, !sparse, memref<?xi8>) -> ()
    "loom.spgemm"(%env, %s, %S, %S, %s, %R) {transpose_a = "none", transpose_b = "none"} : (!loom.env, f32, !sparse, !sparse, f32, !loom.spmat<f32, "csr">) -> ()
    %3:3 = "loom.spmat_size"(%R) : (!loom.spmat<f32, "csr">) -> (index, index, index)
    "loom.set_csr_buffers"(%R, %i, %i, %v) : (!loom.spmat<f32, "csr">, !indices, !indices, !values) -> ()
    "loom.spgemm_copy"(%env, %R) : (!loom.env, !loom.spmat<f32, "csr">) -> ()
    "loom.destroy_spmat"(%R) : (!loom.spmat<f32, "csr">) -> ()
    "loom.destroy_spmat"(%K) : (!loom.spmat<f32, "csc">) -> ()
    "loom.destroy_spmat"(%O) : (!loom.spmat<f32, "coo">) -> ()
    "loom.destroy_dnmat"(%C) : (!matrix) -> ()
    "loom.destroy_dnvec"(%y) : (!vector) -> ()
    "loom.destroy_env"(%e) : (!loom.env) -> ()
    return
  }
}
