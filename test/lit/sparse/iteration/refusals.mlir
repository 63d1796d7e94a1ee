// RUN: passloom-opt %s --loom-iteration-to-scf --split-input-file --verify-diagnostics

#V = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>
func.func @space_as_argument(%space: !sparse_tensor.iter_space<#V, lvls = 0>) {
  // expected-error @+1 {{an iteration space must come straight from}}
  sparse_tensor.iterate %it in %space : !sparse_tensor.iter_space<#V, lvls = 0> {}
  return
}

// -----

#V = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>
!space = !sparse_tensor.iter_space<#V, lvls = 0>
func.func private @take(!sparse_tensor.iterator<#V, lvls = 0>)
func.func @iterator_escapes(%v: tensor<8xf32, #V>) {
  %space = sparse_tensor.extract_iteration_space %v lvls = 0 : tensor<8xf32, #V> -> !space
  sparse_tensor.iterate %it in %space : !space {
    // expected-error @+1 {{cannot pass an iterator to 'func.call'}}
    func.call @take(%it) : (!sparse_tensor.iterator<#V, lvls = 0>) -> ()
  }
  return
}

// -----

#V = #sparse_tensor.encoding<{ map = (i) -> (i : compressed(nonordered)) }>
!space = !sparse_tensor.iter_space<#V, lvls = 0>
func.func @unordered(%v: tensor<8xf32, #V>) {
  %space = sparse_tensor.extract_iteration_space %v lvls = 0 : tensor<8xf32, #V> -> !space
  // expected-error @+1 {{cannot merge a 'nonordered' level}}
  sparse_tensor.coiterate (%space, %space) : (!space, !space)
  case %a, %b {}
  return
}

// -----

#S = #sparse_tensor.encoding<{ map = (i : #sparse_tensor<slice(1, 4, 1)>) -> (i : compressed) }>
func.func @slice(%v: tensor<4xf32, #S>) {
  // expected-error @+1 {{cannot iterate over a slice}}
  %space = sparse_tensor.extract_iteration_space %v lvls = 0 : tensor<4xf32, #S> -> !sparse_tensor.iter_space<#S, lvls = 0>
  return
}
