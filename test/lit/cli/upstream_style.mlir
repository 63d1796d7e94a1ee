// The configuration has what the tests in MLIR's own tree use.
// REQUIRES: asserts, host-supports-jit, target={{.*}}-linux-{{.*}}

// DEFINE: %{run} = mlir-runner -e main -entry-point-result=void
// RUN: mlir-opt %s -test-lower-to-llvm -o %t
// RUN: %{run} %t -shared-libs=%mlir_c_runner_utils,%mlir_runner_utils | FileCheck %s
// RUN: %{run} %t -shared-libs=%native_mlir_c_runner_utils,%native_mlir_runner_utils | FileCheck %s
// RUN: mlir-cpu-runner %t -e main -entry-point-result=void \
// RUN:   -shared-libs=%mlir_runner_utils_dir/libmlir_runner_utils%shlibext \
// RUN:   -shared-libs=%mlir_lib_dir/libmlir_c_runner_utils%shlibext | FileCheck %s
// RUN: not %{run} %t -shared-libs=%mlir_float16_utils
// RUN: %PYTHON -c "import passloom"

// CHECK:      [7, 7]
// CHECK-NEXT: 7
func.func private @printMemrefI32(memref<*xi32>)

func.func @main() {
  %seven = arith.constant 7 : i32
  %buffer = memref.alloca() : memref<2xi32>
  linalg.fill ins(%seven : i32) outs(%buffer : memref<2xi32>)
  %unranked = memref.cast %buffer : memref<2xi32> to memref<*xi32>
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  vector.print %seven : i32
  return
}
