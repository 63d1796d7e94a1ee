// RUN: passloom-opt %s --split-input-file --verify-diagnostics --loom-parallelize
// RUN: passloom-opt %s --split-input-file --verify-diagnostics --loom-vectorize
// RUN: passloom-opt %s --split-input-file --verify-diagnostics --loom-interleave

func.func @not_a_combiner(%x: memref<?xf64>, %n: index, %initial: f64) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-error @below {{loom.reduce must name an associative and commutative op, not "arith.subf"}}
  %result = scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %initial) -> f64 {
    %element = memref.load %x[%i] : memref<?xf64>
    %next = arith.subf %so_far, %element : f64
    scf.yield %next : f64
  } {loom.reduce = "arith.subf"}
  return %result : f64
}
