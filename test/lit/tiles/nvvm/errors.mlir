// RUN: passloom-opt %s --loom-tiles-to-nvvm --split-input-file --verify-diagnostics

func.func @shape(%x: f16) {
  // expected-error @+1 {{WMMA has no !gpu.mma_matrix<8x8xf16, "COp">; it multiplies, as MxNxK: f16 into f16 or f32 at 16x16x16, 32x8x16, 8x32x16; si8 or ui8 into i32 at 16x16x16, 32x8x16, 8x32x16; f32 into f32 at 16x16x8; f64 into f64 at 8x8x4}}
  %c = gpu.subgroup_mma_constant_matrix %x : !gpu.mma_matrix<8x8xf16, "COp">
  return
}

// -----

!A = !gpu.mma_matrix<16x16xsi8, "AOp">
!B = !gpu.mma_matrix<16x16xui8, "BOp">
!C = !gpu.mma_matrix<16x16xi32, "COp">
func.func @mixed_signs(%a: !A, %b: !B, %c: !C) -> !C {
  // expected-error @+1 {{WMMA cannot multiply si8 by ui8 into i32 at 16x16x16; it multiplies}}
  %d = gpu.subgroup_mma_compute %a, %b, %c : !A, !B -> !C
  return %d : !C
}

// -----

// expected-error @+1 {{WMMA has no !gpu.mma_matrix<8x8xf16, "AOp">}}
func.func private @declared(!gpu.mma_matrix<8x8xf16, "AOp">)

// -----

!C = !gpu.mma_matrix<16x16xf32, "COp">
func.func @past_the_end(%c: !C) -> f32 {
  %i = arith.constant 8 : index
  // expected-error @+1 {{there is no element 8: on CUDA, each thread holds 8 element(s)}}
  %x = gpu.subgroup_mma_extract_thread_local %c[%i] : !C -> f32
  return %x : f32
}

// -----

func.func @dynamic(%n: index) {
  // expected-error @+1 {{a kernel's own buffer needs a static shape}}
  %w = memref.alloc(%n) : memref<?xf16, 3>
  return
}

// -----

gpu.module @device {
  // expected-error @+1 {{a kernel's own buffer needs a static shape and no layout}}
  gpu.func @dynamic() private(%own: memref<?xf16, 5>) kernel {
    gpu.return
  }
}

// -----

gpu.module @device {
  // expected-error @+1 {{a kernel's own buffer needs a static shape and no layout}}
  gpu.func @gaps() workgroup(%shared: memref<4xf16, strided<[2]>, 3>) kernel {
    gpu.return
  }
}

// -----

!tiled = memref<32x32xf32, affine_map<(i, j) -> (i floordiv 2, i mod 2, j)>>
func.func @layout(%x: !tiled, %i: index) {
  // expected-error @+1 {{stride}}
  %c = gpu.subgroup_mma_load_matrix %x[%i, %i] {leadDimension = 32 : index} : !tiled -> !gpu.mma_matrix<16x16xf32, "COp">
  return
}
