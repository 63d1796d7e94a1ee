// RUN: passloom-opt %s --loom-lower | %execute | %check-output
// Alone, so that no earlier pass has folded the specifier ops.
// RUN: passloom-opt %s --loom-specifier-to-llvm --convert-scf-to-cf --convert-vector-to-llvm \
// RUN:   --convert-to-llvm --reconcile-unrealized-casts | %execute | %check-output

// A slice specifier inherits its source's memory sizes and adds offsets and strides.

// CHECK: 7
// CHECK: 2
// CHECK: 3

#E = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!S = !sparse_tensor.storage_specifier<#E>

#SL = #sparse_tensor.encoding<{ map = (i : #sparse_tensor<slice(?, ?, ?)>, j : #sparse_tensor<slice(?, ?, ?)>) -> (i : dense, j : compressed) }>
!T = !sparse_tensor.storage_specifier<#SL>

func.func @show(%t: !T) {
  %a = sparse_tensor.storage_specifier.get %t val_mem_sz : !T
  %b = sparse_tensor.storage_specifier.get %t dim_offset at 1 : !T
  %c = sparse_tensor.storage_specifier.get %t dim_stride at 1 : !T
  vector.print %a : index
  vector.print %b : index
  vector.print %c : index
  return
}

func.func @main() {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c7 = arith.constant 7 : index
  %s0 = sparse_tensor.storage_specifier.init : !S
  %s1 = sparse_tensor.storage_specifier.set %s0 val_mem_sz with %c7 : !S
  %t0 = sparse_tensor.storage_specifier.init with %s1 : from !S to !T
  %t1 = sparse_tensor.storage_specifier.set %t0 dim_offset at 1 with %c2 : !T
  %t2 = sparse_tensor.storage_specifier.set %t1 dim_stride at 1 with %c3 : !T
  call @show(%t2) : (!T) -> ()
  return
}
