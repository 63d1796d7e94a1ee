// RUN: passloom-opt %s --load-pass-plugin=%S/../core/Inputs/plugin.py --test-scale \
// RUN:   --test-erase-constants --split-input-file --verify-diagnostics
// RUN: not passloom-opt %S/Inputs/wrong_expectations.mlir --split-input-file --verify-diagnostics \
// RUN:   2>&1 | FileCheck %s

// CHECK: wrong_expectations.mlir:1:4: error: expected error "never said" was not produced
// CHECK: wrong_expectations.mlir:7:{{.*}} error: unexpected error: use of undeclared SSA value
// CHECK: wrong_expectations.mlir:14:{{.*}} error: 'error' diagnostic emitted when expecting a 'remark'

func.func @python_pass() -> i32 {
  // expected-remark @below {{scaled by 2}}
  // expected-error-re @below {{pattern '{{[a-z_]+}}' erases}}
  %0 = arith.constant 1 : i32
  return %0 : i32  // expected-note {{used by 'func.return'}}
}

// -----

func.func @parser() {
  // expected-error @+1 {{use of undeclared SSA value name}}
  return %missing : i32
}

// -----

func.func @verifier() -> i32 {
  return
  // expected-error @above {{has 0 operands}}
}
