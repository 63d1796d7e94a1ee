// The facts survive the text between two commands.
// DEFINE: %{then} = | passloom-opt --loom-iteration-to-scf
// RUN: passloom-opt %examples/spmm.mlir --loom-sparsify %{then} --loom-vectorize --loom-prefetch \
// RUN:   | FileCheck %s --check-prefix=TILES
// RUN: passloom-opt %examples/spmv.mlir --loom-sparsify %{then} --loom-interleave --loom-prefetch \
// RUN:   | FileCheck %s --check-prefix=SUMS
// RUN: passloom-opt %examples/spmv.mlir --loom-sparsify %{then} --loom-parallelize=threads=4 \
// RUN:   | FileCheck %s --check-prefix=TASK

// TILES: iter_args({{.*}}) -> (vector<32xf64>)
// TILES-COUNT-4: memref.prefetch
// TILES: vector.store {{.*}} vector<32xf64>
// TILES: vector.store {{.*}} vector<16xf64>
// TILES: vector.store {{.*}} vector<2xf64>
// TILES: memref.store

// SUMS: iter_args({{.*}}) -> (vector<4xf64>)
// SUMS-COUNT-2: memref.prefetch
// SUMS: scf.for
// SUMS-NOT: {{memref.prefetch|scf.for}}
// SUMS-COUNT-3: scf.if {{.*}} -> (f64)
// SUMS-NOT: {{memref.prefetch|scf.for}}

// TASK: func.func private @loom_task_0({{.*}}) attributes {loom.threads = 4
// TASK: func.func @spmv
// TASK-NOT: scf.for
// TASK: call @loom_task_0
