// RUN: passloom-opt %examples/spmm.mlir --loom-sparsify | FileCheck %s --check-prefix=SPMM
// RUN: passloom-opt %examples/spmv.mlir --loom-sparsify=reassociate=false \
// RUN:   | FileCheck %s --check-prefix=STRICT --implicit-check-not=fastmath --implicit-check-not=loom.reduce
// RUN: passloom-opt %examples/spmv_into.mlir --loom-lower | FileCheck %s --check-prefix=INTO \
// RUN:   --implicit-check-not=malloc --implicit-check-not=memcpy

// The dense loop encloses the reduction, so each element is stored once and never zeroed.
// SPMM:     memref.alloc
// SPMM-NOT: memref.store
// SPMM:     sparse_tensor.extract_iteration_space {{.*}} {loom.parallel}
// SPMM-NEXT: sparse_tensor.iterate
// SPMM:       scf.for
// SPMM-NEXT:    sparse_tensor.extract_iteration_space {{.*}} {loom.reduce = "arith.addf"}
// SPMM-NEXT:    sparse_tensor.iterate {{.*}} iter_args
// SPMM:           sparse_tensor.yield
// SPMM-NEXT:    }
// SPMM-NEXT:    memref.store
// SPMM-NEXT:  } {loom.parallel}

// STRICT: sparse_tensor.iterate

// INTO: llvm.func @spmv_into
