// RUN: passloom-opt %s --loom-space-collapse=explain --verify-diagnostics | FileCheck %s

#CSR = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!A = tensor<?x?xi64, #CSR>
!rows = !sparse_tensor.iter_space<#CSR, lvls = 0>
!row = !sparse_tensor.iterator<#CSR, lvls = 0>
!entries = !sparse_tensor.iter_space<#CSR, lvls = 1>
!entry = !sparse_tensor.iterator<#CSR, lvls = 1>

func.func private @unknown()

// CHECK-LABEL: @call_between
// CHECK-COUNT-2: sparse_tensor.iterate
func.func @call_between(%A: !A) {
  %rows = sparse_tensor.extract_iteration_space %A lvls = 0 : !A -> !rows
  // expected-remark @+1 {{not collapsed: 'func.call' between the loops}}
  sparse_tensor.iterate %i in %rows : !rows {
    %entries = sparse_tensor.extract_iteration_space %A at %i lvls = 1 : !A, !row -> !entries
    sparse_tensor.iterate %j in %entries : !entries {}
    func.call @unknown() : () -> ()
  }
  return
}

// CHECK-LABEL: @tensor_between
// CHECK-COUNT-2: sparse_tensor.iterate
func.func @tensor_between(%A: !A, %t: tensor<?xi64>, %x: i64) {
  %rows = sparse_tensor.extract_iteration_space %A lvls = 0 : !A -> !rows
  // expected-remark @+1 {{'linalg.fill' between the loops is too costly to repeat}}
  sparse_tensor.iterate %i in %rows : !rows {
    %filled = linalg.fill ins(%x : i64) outs(%t : tensor<?xi64>) -> tensor<?xi64>
    %entries = sparse_tensor.extract_iteration_space %A at %i lvls = 1 : !A, !row -> !entries
    sparse_tensor.iterate %j in %entries at(%column) : !entries {
      %e = tensor.extract %filled[%column] : tensor<?xi64>
      vector.print %e : i64
    }
  }
  return
}

// CHECK-LABEL: @value_at_row_start
// CHECK-COUNT-2: sparse_tensor.iterate
func.func @value_at_row_start(%A: !A, %seed: i64) -> i64 {
  %rows = sparse_tensor.extract_iteration_space %A lvls = 0 : !A -> !rows
  // expected-remark @+1 {{reads a value as it was before the inner loop}}
  %r = sparse_tensor.iterate %i in %rows iter_args(%a = %seed) : !rows -> i64 {
    %twice = arith.addi %a, %a : i64
    %entries = sparse_tensor.extract_iteration_space %A at %i lvls = 1 : !A, !row -> !entries
    %s = sparse_tensor.iterate %j in %entries iter_args(%b = %a) : !entries -> i64 {
      %t = arith.addi %b, %twice : i64
      sparse_tensor.yield %t : i64
    }
    sparse_tensor.yield %s : i64
  }
  return %r : i64
}

// Swapped going in but not coming out: each row swaps them, even an empty one.
// CHECK-LABEL: @swapped_once
// CHECK-COUNT-2: sparse_tensor.iterate
func.func @swapped_once(%A: !A, %x: i64, %y: i64) -> i64 {
  %rows = sparse_tensor.extract_iteration_space %A lvls = 0 : !A -> !rows
  // expected-remark @+1 {{does not yield the inner loop's results unchanged}}
  %r:2 = sparse_tensor.iterate %i in %rows iter_args(%a = %x, %b = %y) : !rows -> (i64, i64) {
    %entries = sparse_tensor.extract_iteration_space %A at %i lvls = 1 : !A, !row -> !entries
    %s:2 = sparse_tensor.iterate %j in %entries iter_args(%c = %b, %d = %a) : !entries -> (i64, i64) {
      sparse_tensor.yield %c, %d : i64, i64
    }
    sparse_tensor.yield %s#0, %s#1 : i64, i64
  }
  return %r#0 : i64
}

// CHECK-LABEL: @pairs_in_a_row
// CHECK-COUNT-3: sparse_tensor.iterate
func.func @pairs_in_a_row(%A: !A) {
  %rows = sparse_tensor.extract_iteration_space %A lvls = 0 : !A -> !rows
  // expected-remark @+1 {{the level below is iterated more than once}}
  sparse_tensor.iterate %i in %rows : !rows {
    %entries = sparse_tensor.extract_iteration_space %A at %i lvls = 1 : !A, !row -> !entries
    sparse_tensor.iterate %j in %entries : !entries {
      sparse_tensor.iterate %k in %entries : !entries {
        func.call @unknown() : () -> ()
      }
    }
  }
  return
}

// One space serves two nests; a value that passes the inner loop by is kept; a division sinks.
// CHECK-LABEL: @shared_space
// CHECK: lvls = 0 to 2
// CHECK: sparse_tensor.iterate {{.*}} at(%{{.*}}, _) iter_args(%[[SUM:.*]] = %arg1, %[[KEPT:.*]] = %arg1)
// CHECK:   arith.divsi %[[KEPT]]
// CHECK:   sparse_tensor.yield %{{.*}}, %[[KEPT]]
// CHECK: lvls = 0 to 2
// CHECK: sparse_tensor.iterate
// CHECK-NOT: sparse_tensor.iterate
func.func @shared_space(%A: !A, %seed: i64) -> i64 {
  %rows = sparse_tensor.extract_iteration_space %A lvls = 0 : !A -> !rows
  %r:2 = sparse_tensor.iterate %i in %rows at(%at) iter_args(%a = %seed, %kept = %seed) : !rows -> (i64, i64) {
    %n = arith.index_cast %at : index to i64
    %q = arith.divsi %kept, %n : i64
    %entries = sparse_tensor.extract_iteration_space %A at %i lvls = 1 : !A, !row -> !entries
    %s = sparse_tensor.iterate %j in %entries iter_args(%b = %a) : !entries -> i64 {
      %t = arith.addi %b, %q : i64
      sparse_tensor.yield %t : i64
    }
    sparse_tensor.yield %s, %kept : i64, i64
  }
  sparse_tensor.iterate %i in %rows : !rows {
    %entries = sparse_tensor.extract_iteration_space %A at %i lvls = 1 : !A, !row -> !entries
    sparse_tensor.iterate %j in %entries : !entries {
      func.call @unknown() : () -> ()
    }
  }
  return %r#0 : i64
}
