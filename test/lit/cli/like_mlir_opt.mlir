// With native passes alone, the output is that of mlir-opt, byte for byte.

// DEFINE: %{flags} =
// DEFINE: %{same} = passloom-opt %s %{flags} > %t.ours && mlir-opt %s %{flags} > %t.theirs \
// DEFINE:   && diff %t.ours %t.theirs
// RUN: %{same}
// REDEFINE: %{flags} = -split-input-file --canonicalize='top-down=false max-iterations=2' --cse
// RUN: %{same}
// REDEFINE: %{flags} = --affine-loop-tile=tile-size=4 --mlir-print-op-generic --mlir-print-debuginfo
// RUN: %{same}
// REDEFINE: %{flags} = --pass-pipeline='builtin.module(func.func(cse),symbol-dce)' --mlir-print-local-scope
// RUN: %{same}

// RUN: passloom-opt %s --emit-bytecode | mlir-opt | FileCheck %s
// RUN: mlir-opt %s --emit-bytecode | passloom-opt - | FileCheck %s

// CHECK: func.func @fill
func.func @fill(%m: memref<8xi32>) {
  %0 = arith.constant 1 : i32
  %1 = arith.addi %0, %0 : i32
  affine.for %i = 0 to 8 {
    affine.store %1, %m[%i] : memref<8xi32>
  }
  return
}

// -----

// CHECK: func.func private @unused
func.func private @unused()
