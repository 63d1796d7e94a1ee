// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// Alone, so that no earlier pass has folded the specifier ops.
// RUN: passloom-opt %s --loom-specifier-to-llvm --convert-scf-to-cf --convert-vector-to-llvm \
// RUN:   --convert-to-llvm --reconcile-unrealized-casts | %execute | %check-output

// A specifier flows through cf block arguments.

// CHECK: 5

#E = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!S = !sparse_tensor.storage_specifier<#E>

func.func @bump(%s: !S) -> !S {
  %c1 = arith.constant 1 : index
  %n = sparse_tensor.storage_specifier.get %s val_mem_sz : !S
  %m = arith.addi %n, %c1 : index
  %t = sparse_tensor.storage_specifier.set %s val_mem_sz with %m : !S
  return %t : !S
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %s = sparse_tensor.storage_specifier.init : !S
  cf.br ^head(%s : !S)
^head(%a: !S):
  %k = sparse_tensor.storage_specifier.get %a val_mem_sz : !S
  %go = arith.cmpi ult, %k, %c5 : index
  cf.cond_br %go, ^body(%a : !S), ^exit(%a : !S)
^body(%b: !S):
  %t = call @bump(%b) : (!S) -> !S
  cf.br ^head(%t : !S)
^exit(%r: !S):
  %n = sparse_tensor.storage_specifier.get %r val_mem_sz : !S
  vector.print %n : index
  return
}
