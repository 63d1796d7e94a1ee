// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// Alone, so that no earlier pass has folded the specifier ops.
// RUN: passloom-opt %s --loom-specifier-to-llvm --convert-scf-to-cf --convert-vector-to-llvm \
// RUN:   --convert-to-llvm --reconcile-unrealized-casts | %execute | %check-output

// A specifier flows through func.call, scf.for, scf.if and scf.while.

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
  %f = scf.for %i = %c0 to %c5 step %c1 iter_args(%a = %s) -> !S {
    %first = arith.cmpi eq, %i, %c0 : index
    %b = scf.if %first -> !S {
      %t = func.call @bump(%a) : (!S) -> !S
      scf.yield %t : !S
    } else {
      scf.yield %a : !S
    }
    scf.yield %b : !S
  }
  %r = scf.while (%a = %f) : (!S) -> !S {
    %k = sparse_tensor.storage_specifier.get %a val_mem_sz : !S
    %go = arith.cmpi ult, %k, %c5 : index
    scf.condition(%go) %a : !S
  } do {
  ^bb0(%a: !S):
    %t = func.call @bump(%a) : (!S) -> !S
    scf.yield %t : !S
  }
  %n = sparse_tensor.storage_specifier.get %r val_mem_sz : !S
  vector.print %n : index
  return
}
