// RUN: passloom-opt %s --split-input-file --verify-diagnostics --loom-explain-losses --loom-parallelize

func.func private @f(f64) -> f64
func.func private @loom_fail(index, index, index)

func.func @effects(%x: memref<?xf64>, %at: memref<?xindex>, %n: index, %zero: f64) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-remark @below {{this loop loses its threads and vectors: 'func.call' of @f on line 12 may have an effect}}
  scf.for %i = %c0 to %n step %c1 {
    %old = memref.load %x[%i] : memref<?xf64>
    %new = func.call @f(%old) : (f64) -> f64
    memref.store %new, %x[%i] : memref<?xf64>
  } {loom.parallel}
  // A gather has no vectors to lose.
  // expected-remark @below {{this loop loses its threads: 'vector.print'}}
  scf.for %i = %c0 to %n step %c1 {
    %j = memref.load %at[%i] : memref<?xindex>
    %element = memref.load %x[%j] : memref<?xf64>
    vector.print %element : f64
  } {loom.parallel}
  // expected-remark @below {{this loop loses its threads and vectors: an assertion or a run-time check}}
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %zero) -> f64 {
    %element = memref.load %x[%i] : memref<?xf64>
    %is_negative = arith.cmpf olt, %element, %zero : f64
    scf.if %is_negative {
      func.call @loom_fail(%c1, %c0, %c0) : (index, index, index) -> ()
    }
    %next = arith.addf %so_far, %element : f64
    scf.yield %next : f64
  } {loom.reduce = "arith.addf"}
  return %total : f64
}

// -----

func.func @nest(%x: memref<?x?xf64>, %n: index, %holds: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-remark @below {{this loop loses its threads: 'cf.assert'}}
  scf.for %i = %c0 to %n step %c1 {
    // expected-remark @below {{this loop loses its vectors: 'cf.assert'}}
    scf.for %j = %c0 to %n step %c1 {
      cf.assert %holds, "it must hold"
      %old = memref.load %x[%i, %j] : memref<?x?xf64>
      %new = arith.negf %old : f64
      memref.store %new, %x[%i, %j] : memref<?x?xf64>
    } {loom.parallel}
  } {loom.parallel}
  return
}

// -----

func.func @steps_and_types(%x: memref<?xf64>, %y: memref<?xi24>, %flags: memref<?xi1>, %n: index, %power: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-remark @below {{this loop loses its threads and vectors: its step is not a constant}}
  scf.for %i = %c0 to %n step %n {
    %old = memref.load %x[%i] : memref<?xf64>
    %new = arith.negf %old : f64
    memref.store %new, %x[%i] : memref<?xf64>
  } {loom.parallel}
  // expected-remark-re @below {{this loop loses its vectors: 'math.fpowi' on line {{[0-9]+}} has no vector form}}
  scf.for %i = %c0 to %n step %c1 {
    %old = memref.load %x[%i] : memref<?xf64>
    %new = math.fpowi %old, %power : f64, i32
    memref.store %new, %x[%i] : memref<?xf64>
  } {loom.parallel}
  // expected-remark @below {{has no vector form for i24}}
  scf.for %i = %c0 to %n step %c1 {
    %old = memref.load %y[%i] : memref<?xi24>
    %new = arith.addi %old, %old : i24
    memref.store %new, %y[%i] : memref<?xi24>
  } {loom.parallel}
  // Booleans become bytes, and then vectors.
  scf.for %i = %c0 to %n step %c1 {
    %element = memref.load %x[%i] : memref<?xf64>
    %is_nan = arith.cmpf uno, %element, %element : f64
    memref.store %is_nan, %flags[%i] : memref<?xi1>
  } {loom.parallel}
  // expected-remark @below {{this loop loses its threads: it needs loom.parallel and no carried value, or loom.reduce and one}}
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %power) -> i32 {
    %next = arith.addi %so_far, %power : i32
    scf.yield %next : i32
  } {loom.parallel}
  // This is how the sparsifier appends to a small sparse result.
  %cursor = scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %c0) -> index {
    %next = arith.addi %so_far, %i : index
    scf.yield %next : index
  } {loom.parallel}
  return
}

// -----

func.func @asked_for(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-error @below {{cannot honour the request for threads on this loop: 'vector.print'}}
  scf.for %i = %c0 to %n step %c1 {
    vector.print %i : index
  } {loom.parallel, loom.threaded}
  return
}

// -----

func.func @not_linalg(%n: index) {
  // expected-error @below {{cannot honour loom.tile_sizes: 'scf.for' is not a structured linalg op}}
  scf.for %i = %n to %n step %n {
  } {loom.tile_sizes = [4]}
  return
}
