// RUN: passloom-opt %s --loom-refine-handles --loom-verify-handles --verify-diagnostics=only-expected
// Nothing but the expected errors: the functions named fine_* raise no alarm.
// RUN: not passloom-opt %s --loom-refine-handles --loom-verify-handles 2>&1 | grep ': error:' | count 14

!dense = !gpu.sparse.dntensor_handle
!sparse = !gpu.sparse.spmat_handle
!m = memref<?xf64>
!w = memref<?xi8>

func.func private @make(%m: !m, %n: index) -> !dense {
  %v = gpu.create_dn_tensor %m, %n : index into !m
  return %v : !dense
}

func.func private @multiply(%A: !sparse, %v: !dense, %w: !w) {
  gpu.spmv %A, %v, %v, %w : !w into f64
  return
}

func.func private @consume(%v: !dense) {
  // expected-error @+1 {{is destroyed twice}}
  gpu.destroy_dn_tensor %v
  return
}

func.func @fine_across_calls(%A: !sparse, %m: !m, %n: index, %w: !w) -> !dense {
  %v = call @make(%m, %n) : (!m, index) -> !dense
  %u = call @make(%m, %n) : (!m, index) -> !dense
  call @multiply(%A, %v, %w) : (!sparse, !dense, !w) -> ()
  call @consume(%v) : (!dense) -> ()
  call @multiply(%A, %u, %w) : (!sparse, !dense, !w) -> ()
  return %u : !dense
}

func.func @twice_across_calls(%m: !m, %n: index) {
  %v = call @make(%m, %n) : (!m, index) -> !dense
  gpu.destroy_dn_tensor %v
  call @consume(%v) : (!dense) -> ()
  return
}

func.func @fine_on_correlated_branches(%c: i1, %m: !m, %n: index) {
  %true = arith.constant true
  %not = arith.xori %c, %true : i1
  %v = gpu.create_dn_tensor %m, %n : index into !m
  scf.if %c { gpu.destroy_dn_tensor %v }
  scf.if %not { gpu.destroy_dn_tensor %v }
  return
}

func.func @leak_on_one_branch(%c: i1, %m: !m, %n: index) {
  // expected-error @+1 {{leaks}}
  %v = gpu.create_dn_tensor %m, %n : index into !m
  cf.cond_br %c, ^destroy(%v : !dense), ^done
^destroy(%u: !dense):
  gpu.destroy_dn_tensor %u
  cf.br ^done
^done:
  return
}

func.func @fine_when_replaced_in_a_loop(%m: !m, %n: index) {
  %first = gpu.create_dn_tensor %m, %n : index into !m
  %last = scf.for %i = %n to %n step %n iter_args(%old = %first) -> !dense {
    %new = gpu.create_dn_tensor %m, %n : index into !m
    gpu.destroy_dn_tensor %old
    scf.yield %new : !dense
  }
  gpu.destroy_dn_tensor %last
  return
}

func.func @faults_in_a_loop(%v: !dense, %m: !m, %n: index) {
  scf.for %i = %n to %n step %n {
    // expected-error @+1 {{leaks}}
    %u = gpu.create_dn_tensor %m, %n : index into !m
    // expected-error @+1 {{is destroyed twice}}
    gpu.destroy_dn_tensor %v
  }
  return
}

func.func @fine_with_a_carried_token(%A: !sparse, %v: !dense, %n: index, %w: !w) {
  %start = gpu.wait async
  %end = scf.for %i = %n to %n step %n iter_args(%t = %start) -> !gpu.async.token {
    %next = gpu.spmv async [%t] %A, %v, %v, %w : !w into f64
    scf.yield %next : !gpu.async.token
  }
  %t = gpu.destroy_dn_tensor async [%end] %v
  gpu.wait [%t]
  return
}

func.func @unordered(%A: !sparse, %n: index, %w: !w) {
  %m, %t0 = gpu.alloc async (%n) : !m
  %view = memref.subview %m[1] [%n] [1] : !m to memref<?xf64, strided<[1], offset: 1>>
  %v, %t1 = gpu.create_dn_tensor async [%t0] %view, %n : index into memref<?xf64, strided<[1], offset: 1>>
  // expected-note @+1 {{used here}}
  %t2 = gpu.spmv async [%t1] %A, %v, %v, %w : !w into f64
  // expected-error @+1 {{may be destroyed while in use: no token orders this after 'loom.spmv'}}
  %t3 = gpu.destroy_dn_tensor async [%t1] %v
  // expected-error @+1 {{may be released while in use}}
  %t4 = gpu.dealloc async [%t3] %m : !m
  gpu.wait [%t2, %t4]
  return
}

func.func @released_buffer(%x: !dense, %A: !sparse, %n: index, %w: !w) {
  %m = gpu.alloc (%n) : !m
  %v = gpu.create_dn_tensor %m, %n : index into !m
  // expected-note @+1 {{released here}}
  gpu.dealloc %m : !m
  // expected-error @+1 {{operand 'y' of 'loom.spmv' is used after its buffer is released}}
  gpu.spmv %A, %x, %v, %w : !w into f64
  gpu.destroy_dn_tensor %v
  return
}

func.func @chosen_and_destroyed(%c: i1, %a: !dense, %b: !dense) {
  %v = arith.select %c, %a, %b : !dense
  gpu.destroy_dn_tensor %v
  // expected-error @+1 {{is destroyed twice}}
  gpu.destroy_dn_tensor %b
  return
}

func.func @shapes(%i: memref<?xi32>, %m: !m, %short: memref<2xf64>, %w: !w) {
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %A = gpu.create_csr %c3, %c4, %c4, %i, %i, %m : memref<?xi32>, memref<?xi32>, !m
  %x = gpu.create_dn_tensor %m, %c4 : index into !m
  // expected-error @+1 {{has 2 elements, but the handle needs 3}}
  %y = gpu.create_dn_tensor %short, %c3 : index into memref<2xf64>
  gpu.spmv %A, %x, %y, %w : !w into f64
  gpu.spmv %A{TRANSPOSE}, %y, %x, %w : !w into f64
  // expected-error @+1 {{operands 'a' and 'x' of 'loom.spmv' have mismatched shapes: 4 against 3}}
  gpu.spmv %A, %y, %y, %w : !w into f64
  // expected-error @+1 {{operands 'a' and 'y' of 'loom.spmv' have mismatched shapes: 3 against 4}}
  gpu.spmv %A, %x, %x, %w : !w into f64
  gpu.destroy_dn_tensor %x
  gpu.destroy_dn_tensor %y
  gpu.destroy_sp_mat %A
  return
}

func.func private @start(%A: !sparse, %v: !dense, %w: !w) -> !gpu.async.token {
  %t = gpu.spmv async %A, %v, %v, %w : !w into f64
  return %t : !gpu.async.token
}

func.func @fine_with_a_token_from_each_call(%A: !sparse, %u: !dense, %v: !dense, %w: !w) {
  %first = call @start(%A, %u, %w) : (!sparse, !dense, !w) -> !gpu.async.token
  %second = call @start(%A, %v, %w) : (!sparse, !dense, !w) -> !gpu.async.token
  %0 = gpu.destroy_dn_tensor async [%first] %u
  %1 = gpu.destroy_dn_tensor async [%second] %v
  gpu.wait [%0, %1]
  return
}

func.func @only_the_last_iteration_is_awaited(%A: !sparse, %v: !dense, %n: index, %w: !w) {
  %start = gpu.wait async
  %last = scf.for %i = %n to %n step %n iter_args(%t = %start) -> !gpu.async.token {
    %own = gpu.spmv async [%start] %A, %v, %v, %w : !w into f64
    scf.yield %own : !gpu.async.token
  }
  // expected-error @+1 {{may be destroyed while in use}}
  %t = gpu.destroy_dn_tensor async [%last] %v
  return
}

func.func @destroyed_in_an_affine_loop_and_returned(%v: !dense) -> !dense {
  affine.for %i = 0 to 4 {
    // expected-error @+1 {{is destroyed twice}}
    gpu.destroy_dn_tensor %v
  }
  // expected-error @+1 {{is used after it is destroyed}}
  return %v : !dense
}
