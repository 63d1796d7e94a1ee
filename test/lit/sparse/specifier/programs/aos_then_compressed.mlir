// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// Alone, so that no earlier pass has folded the specifier ops.
// RUN: passloom-opt %s --loom-specifier-to-llvm --convert-scf-to-cf --convert-vector-to-llvm \
// RUN:   --convert-to-llvm --reconcile-unrealized-casts | %execute | %check-output

// A compressed level after an AoS COO region has a coordinate buffer, and so a size, of its own.

// CHECK: 10
// CHECK: 11
// CHECK: 12

#E = #sparse_tensor.encoding<{ map = (i, j, k) -> (i : compressed(nonunique), j : singleton, k : compressed) }>
!S = !sparse_tensor.storage_specifier<#E>

// The call keeps get-of-set from folding before the pass under test runs.
func.func @opaque(%s: !S) -> !S {
  return %s : !S
}

func.func @main() {
  %s0 = sparse_tensor.storage_specifier.init : !S
  %v0 = arith.constant 10 : index
  %s1 = sparse_tensor.storage_specifier.set %s0 crd_mem_sz at 0 with %v0 : !S
  %v1 = arith.constant 11 : index
  %s2 = sparse_tensor.storage_specifier.set %s1 pos_mem_sz at 2 with %v1 : !S
  %v2 = arith.constant 12 : index
  %s3 = sparse_tensor.storage_specifier.set %s2 crd_mem_sz at 2 with %v2 : !S
  %p = call @opaque(%s3) : (!S) -> !S
  %g0 = sparse_tensor.storage_specifier.get %p crd_mem_sz at 0 : !S
  vector.print %g0 : index
  %g1 = sparse_tensor.storage_specifier.get %p pos_mem_sz at 2 : !S
  vector.print %g1 : index
  %g2 = sparse_tensor.storage_specifier.get %p crd_mem_sz at 2 : !S
  vector.print %g2 : index
  return
}
