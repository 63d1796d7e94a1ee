// RUN: passloom-opt %s --loom-specifier-to-llvm --allow-unregistered-dialect --split-input-file \
// RUN:   --verify-diagnostics | FileCheck %s

#CSR = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!S = !sparse_tensor.storage_specifier<#CSR>

// CHECK-LABEL: func.func private @declared
// CHECK-SAME: (!llvm.struct<(array<2 x i64>, array<3 x i64>)>)
func.func private @declared(!S)

// CHECK-LABEL: @selected
// CHECK-NOT: storage_specifier
// CHECK: arith.select {{.*}} : !llvm.struct
// CHECK: call_indirect {{.*}} : (!llvm.struct
func.func @selected(%c: i1, %a: !S, %b: !S) {
  %s = arith.select %c, %a, %b : !S
  %f = constant @declared : (!S) -> ()
  call_indirect %f(%s) : (!S) -> ()
  return
}

// Other ops keep their types, and are neither folded nor deleted.
// CHECK-LABEL: @others
// CHECK: %[[OLD:.*]] = builtin.unrealized_conversion_cast %arg0
// CHECK: arith.constant 1
// CHECK: arith.addi
// CHECK: %[[MADE:.*]] = "other.op"(%[[OLD]]) : (!sparse_tensor.storage_specifier
// CHECK: %[[NEW:.*]] = builtin.unrealized_conversion_cast %[[MADE]]
// CHECK: return %[[NEW]] : !llvm.struct
func.func @others(%s: !S) -> !S {
  %one = arith.constant 1 : index
  %dead = arith.addi %one, %one : index
  %t = "other.op"(%s) : (!S) -> !S
  return %t : !S
}

// -----

#CSR = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
func.func @dense_positions(%s: !sparse_tensor.storage_specifier<#CSR>) -> index {
  // expected-error @+1 {{'pos_mem_sz' does not exist: level 0 stores no positions}}
  %n = sparse_tensor.storage_specifier.get %s pos_mem_sz at 0 : !sparse_tensor.storage_specifier<#CSR>
  return %n : index
}

// -----

#CSR = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
func.func @dense_coordinates(%s: !sparse_tensor.storage_specifier<#CSR>, %n: index) {
  // expected-error @+1 {{'crd_mem_sz' does not exist: level 0 stores no coordinates}}
  %t = sparse_tensor.storage_specifier.set %s crd_mem_sz at 0 with %n : !sparse_tensor.storage_specifier<#CSR>
  return
}
