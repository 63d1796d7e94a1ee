// A flag that a command lacks is neither taken for a pass nor advised.

// RUN: not passloom-opt %s --cse -verify-roundtrip 2>&1 | FileCheck %s -DFLAG=verify-roundtrip
// RUN: not passloom-opt %s -p 'builtin.module(cse)' --debug-only=greedy-rewriter 2>&1 \
// RUN:   | FileCheck %s -DFLAG=debug-only
// RUN: not passloom-opt %s --mlir-generate-reproducer %t 2>&1 \
// RUN:   | FileCheck %s -DFLAG=mlir-generate-reproducer
// RUN: not passloom-check %s --cse --allow-unregistered-dialect 2>&1 \
// RUN:   | FileCheck %s -DFLAG=allow-unregistered-dialect
// CHECK: error: '--[[FLAG]]' is a flag of mlir-opt that this command does not have

// RUN: not passloom-check %s --cse 2>&1 | FileCheck %s --check-prefix=ADVICE
// RUN: not passloom-run %s 2>&1 | FileCheck %s --check-prefix=ADVICE
// ADVICE: an unregistered dialect. Load the plugin file that declares it{{$}}

"unknown.op"() : () -> ()
