// RUN: passloom-opt %s --split-input-file --loom-verify-tiles --verify-diagnostics

!f = !gpu.mma_matrix<16x16xf32, "COp">
!h = !gpu.mma_matrix<16x16xf16, "COp">
!i = !gpu.mma_matrix<16x16xi32, "COp">
!a = !gpu.mma_matrix<16x16xf16, "AOp">
!small = !gpu.mma_matrix<8x8xf32, "COp">
func.func @kinds(%x: !f, %y: !h, %n: !i, %a: !a, %s: !small) {
  // expected-error @below {{negatef takes 1 operand(s), not 2}}
  %0 = gpu.subgroup_mma_elementwise negatef %x, %x : (!f, !f) -> !f
  // expected-error @below {{addi takes integers, not f32}}
  %1 = gpu.subgroup_mma_elementwise addi %x, %x : (!f, !f) -> !f
  // expected-error @below {{maxf takes floats, not i32}}
  %2 = gpu.subgroup_mma_elementwise maxf %n, %n : (!i, !i) -> !i
  // expected-error @below {{addf mixes shapes 16x16 and 8x8}}
  %3 = gpu.subgroup_mma_elementwise addf %x, %x : (!f, !f) -> !small
  // expected-error @below {{negatef mixes roles AOp and COp}}
  %4 = gpu.subgroup_mma_elementwise negatef %a : (!a) -> !h
  // expected-error @below {{negatef mixes the element types f16 and f32}}
  %5 = gpu.subgroup_mma_elementwise negatef %y : (!h) -> !f
  // expected-error @below {{extf must widen, but f16 is no wider than f32}}
  %6 = gpu.subgroup_mma_elementwise extf %x : (!f) -> !h
  return
}

// -----

!f = !gpu.mma_matrix<16x16xf32, "COp">
!i = !gpu.mma_matrix<16x16xi32, "COp">
!a = !gpu.mma_matrix<16x16xf16, "AOp">
!b = !gpu.mma_matrix<16x16xf16, "BOp">
!wide_b = !gpu.mma_matrix<16x16xf32, "BOp">
func.func @products(%a: !a, %b: !b, %wide: !wide_b, %c: !f, %n: !i) {
  // expected-error @below {{mixes integers and floats: f16 times f16 plus i32}}
  %0 = gpu.subgroup_mma_compute %a, %b, %n : !a, !b -> !i
  // expected-error @below {{multiplies f16 by f32}}
  %1 = gpu.subgroup_mma_compute %a, %wide, %c : !a, !wide_b -> !f
  return
}

// -----

!f = !gpu.mma_matrix<16x16xf32, "COp">
func.func @elements(%x: !f, %i: index) {
  // expected-error @below {{takes one index, not 2}}
  %0 = gpu.subgroup_mma_extract_thread_local %x[%i, %i] : !f -> f32
  // expected-error @below {{takes one index, not 0}}
  %1 = gpu.subgroup_mma_insert_thread_local %0, %x[] : f32, !f -> !f
  return
}

// -----

!f = !gpu.mma_matrix<16x16xf32, "COp">
!h = !gpu.mma_matrix<16x16xf16, "COp">
!small = !gpu.mma_matrix<8x8xf32, "COp">
func.func @maps(%x: !f, %s: f32, %m: memref<f32>) {
  // expected-error @below {{takes at least one tile}}
  %0 = "loom.tile_map"() ({ gpu.yield %s : f32 }) : () -> !f
  // expected-error @below {{needs 2 region argument(s) of type f32}}
  %1 = "loom.tile_map"(%x, %x) ({ ^bb0(%e: f32): gpu.yield %e : f32 }) : (!f, !f) -> !f
  // expected-error @below {{must end in a 'gpu.yield' of one f16}}
  %2 = "loom.tile_map"(%x) ({ ^bb0(%e: f32): gpu.yield %e : f32 }) : (!f) -> !h
  // expected-error @below {{maps between shapes 16x16 and 8x8}}
  %3 = "loom.tile_map"(%x) ({ ^bb0(%e: f32): gpu.yield %e : f32 }) : (!f) -> !small
  // expected-error @below {{cannot hold 'memref.store'}}
  %4 = "loom.tile_map"(%x) ({
  ^bb0(%e: f32):
    memref.store %e, %m[] : memref<f32>
    gpu.yield %e : f32
  }) : (!f) -> !f
  // expected-error @below {{cannot hold 'gpu.lane_id'}}
  %5 = "loom.tile_map"(%x) ({ ^bb0(%e: f32): %lane = gpu.lane_id  gpu.yield %e : f32 }) : (!f) -> !f
  return
}

// -----

!h = !gpu.mma_matrix<16x16xf16, "COp">
func.func @any_pointee(%words: memref<16x2xvector<4xi32>, 3>, %bytes: memref<?xi8>, %k: index) {
  %c0 = arith.constant 0 : index
  %0 = gpu.subgroup_mma_load_matrix %words[%c0, %c0] {leadDimension = 2 : index} : memref<16x2xvector<4xi32>, 3> -> !h
  %1 = gpu.subgroup_mma_load_matrix %bytes[%k] {leadDimension = 48 : index} : memref<?xi8> -> !h
  %2 = gpu.subgroup_mma_load_matrix %bytes[%k] {leadDimension = 0 : index} : memref<?xi8> -> !h
  return
}

// -----

!h = !gpu.mma_matrix<16x16xf16, "COp">
func.func @accesses(%x: !h, %m: memref<32x32xf16>, %own: memref<256xf16, #gpu.address_space<private>>, %k: index) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c24 = arith.constant 24 : index
  %whole = arith.muli %k, %c24 : index
  %odd = arith.addi %whole, %c4 : index
  // expected-error @below {{has 1 index(es) for a buffer of rank 2}}
  %0 = gpu.subgroup_mma_load_matrix %m[%c0] {leadDimension = 32 : index} : memref<32x32xf16> -> !h
  // expected-error @below {{has a stride of 40 bytes that is not a multiple of 16 bytes}}
  %1 = gpu.subgroup_mma_load_matrix %m[%c0, %c0] {leadDimension = 20 : index} : memref<32x32xf16> -> !h
  // expected-error @below {{has a negative stride}}
  %2 = gpu.subgroup_mma_load_matrix %m[%c24, %c0] {leadDimension = -32 : index} : memref<32x32xf16> -> !h
  // expected-error @below {{has a start of 8 bytes that is not a multiple of 16 bytes}}
  %3 = gpu.subgroup_mma_load_matrix %m[%c0, %c4] {leadDimension = 32 : index} : memref<32x32xf16> -> !h
  // expected-error @below {{has a start that is not a multiple of 16 bytes}}
  %4 = gpu.subgroup_mma_load_matrix %m[%k, %odd] {leadDimension = 32 : index} : memref<32x32xf16> -> !h
  // expected-error @below {{needs at least 2528 bytes, but its buffer has 2048}}
  %5 = gpu.subgroup_mma_load_matrix %m[%c24, %k] {leadDimension = 32 : index} : memref<32x32xf16> -> !h
  // expected-error @below {{needs memory that the whole subgroup sees}}
  %6 = gpu.subgroup_mma_load_matrix %own[%c0] {leadDimension = 16 : index} : memref<256xf16, #gpu.address_space<private>> -> !h
  // expected-error @below {{stores lines of 32 bytes only 0 bytes apart}}
  gpu.subgroup_mma_store_matrix %x, %m[%c0, %c0] {leadDimension = 0 : index} : !h, memref<32x32xf16>
  return
}

// -----

!h = !gpu.mma_matrix<16x16xf16, "COp">
gpu.module @stack {
  gpu.func @f(%k: index) kernel {
    %m = memref.alloca() : memref<256xf16>
    // expected-error @below {{needs memory that the whole subgroup sees}}
    %0 = gpu.subgroup_mma_load_matrix %m[%k] {leadDimension = 16 : index} : memref<256xf16> -> !h
    gpu.return
  }
}

// -----

!m = !spirv.coopmatrix<8x8xf16, Subgroup, MatrixAcc>
!words = !spirv.ptr<vector<4xi32>, Workgroup>
!halves = !spirv.ptr<f16, StorageBuffer>
!far = !spirv.ptr<f32, PhysicalStorageBuffer>
!uniform = !spirv.ptr<f16, Uniform>
!block = !spirv.ptr<!spirv.struct<(!spirv.array<128 x f16>)>, StorageBuffer>
spirv.module Logical Vulkan {
  spirv.GlobalVariable @buffer : !block
  spirv.func @f(%words: !words, %halves: !halves, %far: !far {spirv.decoration = #spirv.decoration<Restrict>},
                %uniform: !uniform, %n: i32) "None" {
    %c0 = spirv.Constant 0 : i32
    %c1 = spirv.Constant 1 : i32
    %c12 = spirv.Constant 12 : i32
    %0 = spirv.KHR.CooperativeMatrixLoad %words, %c1, <RowMajor> : !words, i32 -> !m
    %1 = spirv.KHR.CooperativeMatrixLoad %far, %n, <ColumnMajor> : !far, i32 -> !m
    %2 = spirv.KHR.CooperativeMatrixLoad %halves, %c0, <RowMajor> : !halves, i32 -> !m
    // expected-error @below {{not Uniform}}
    %3 = spirv.KHR.CooperativeMatrixLoad %uniform, %n, <RowMajor> : !uniform, i32 -> !m
    // expected-error @below {{has a stride of 24 bytes that is not a multiple of 16 bytes}}
    %4 = spirv.KHR.CooperativeMatrixLoad %halves, %c12, <RowMajor> : !halves, i32 -> !m
    %buffer = spirv.mlir.addressof @buffer : !block
    %second = spirv.AccessChain %buffer[%c0, %c1] : !block, i32, i32 -> !halves
    // expected-error @below {{has a start of 2 bytes that is not a multiple of 16 bytes}}
    %5 = spirv.KHR.CooperativeMatrixLoad %second, %n, <RowMajor> : !halves, i32 -> !m
    // expected-error @below {{stores lines of 16 bytes only 0 bytes apart}}
    spirv.KHR.CooperativeMatrixStore %halves, %0, %c0, <RowMajor> : !halves, !m, i32
    spirv.Return
  }
}

// -----

!m = !spirv.coopmatrix<8x8xf16, Subgroup, MatrixAcc>
!rows = !spirv.ptr<!spirv.array<8 x f16>, Workgroup>
spirv.func @pointee(%rows: !rows, %n: i32) "None" {
  // expected-error @below {{must point to a scalar or vector type}}
  %0 = spirv.KHR.CooperativeMatrixLoad %rows, %n, <RowMajor> : !rows, i32 -> !m
  spirv.Return
}

// -----

!m = !spirv.coopmatrix<8x8xf16, Subgroup, MatrixAcc>
spirv.func @roles(%c: !m) "None" {
  // expected-error @below {{must be of use 'MatrixA'}}
  %0 = spirv.KHR.CooperativeMatrixMulAdd %c, %c, %c : !m, !m -> !m
  spirv.Return
}
