// RUN: passloom-opt %s --loom-lower | %execute | %check-output

// A non-unique last level visits each coordinate once, with the sum of its entries.
// CHECK: 1
// CHECK: 30
// CHECK: 4
// CHECK: 5

#Bag = #sparse_tensor.encoding<{ map = (i) -> (i : compressed(nonunique)) }>
!T = tensor<8xi64, #Bag>
!space = !sparse_tensor.iter_space<#Bag, lvls = 0>

func.func @main() {
  %pos = arith.constant dense<[0, 3]> : tensor<2xindex>
  %crd = arith.constant dense<[1, 1, 4]> : tensor<3xindex>
  %val = arith.constant dense<[10, 20, 5]> : tensor<3xi64>
  %T = sparse_tensor.assemble (%pos, %crd), %val : (tensor<2xindex>, tensor<3xindex>), tensor<3xi64> to !T
  %space = sparse_tensor.extract_iteration_space %T lvls = 0 : !T -> !space
  sparse_tensor.iterate %it in %space at(%i) : !space {
    %v = sparse_tensor.extract_value %T at %it : !T, !sparse_tensor.iterator<#Bag, lvls = 0>
    vector.print %i : index
    vector.print %v : i64
  }
  return
}
