// RUN: passloom-opt %s --split-input-file --verify-diagnostics

func.func @fine(%n: index, %x: vector<2xf32>) {
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %x) -> vector<2xf32> {
    scf.yield %sum : vector<2xf32>
  } {loom.reduce = "arith.addf", loom.walks, loom.threaded = true}
  return
}

// -----
func.func @misspelt(%n: index) {
  // expected-error @below {{unknown fact 'loom.paralel'}}
  scf.for %i = %n to %n step %n {} {loom.paralel}
  return
}

// -----
func.func @value(%n: index) {
  // expected-error @below {{loom.parallel takes no value, but has 0 : i64}}
  scf.for %i = %n to %n step %n {} {loom.parallel = 0}
  return
}

// -----
func.func @combiner(%n: index) {
  // expected-error @below {{loom.scatter must name an associative and commutative op, not "arith.subf"}}
  scf.for %i = %n to %n step %n {} {loom.scatter = "arith.subf"}
  return
}

// -----
func.func @carried(%n: index, %x: f32) {
  // expected-error @below {{loom.reduce is "arith.addi", which cannot combine values of f32}}
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %x) -> f32 {
    scf.yield %sum : f32
  } {loom.reduce = "arith.addi"}
  return
}
