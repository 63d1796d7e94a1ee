// Every copy of an access keeps the `loom.` attributes of the original.
// RUN: passloom-opt %s --loom-parallelize --loom-widen-bools --loom-vectorize --loom-interleave \
// RUN:   | grep -E '(load|store) .*(f32|i8)' > %t
// RUN: FileCheck %s < %t
// RUN: not grep -v loom.guarded %t

// CHECK-DAG: vector.load {{.*}} vector<32xf32>
// CHECK-DAG: vector.load {{.*}} vector<32xi8>
// CHECK-DAG: vector.store {{.*}} vector<32xi8>
// CHECK-DAG: memref.store {{.*}} memref<?xi8>
func.func @lanes(%x: memref<?xf32>, %flags: memref<?xi1>, %n: index, %limit: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %element = memref.load %x[%i] {loom.guarded} : memref<?xf32>
    %old = memref.load %flags[%i] {loom.guarded} : memref<?xi1>
    %is_large = arith.cmpf ogt, %element, %limit : f32
    %new = arith.ori %old, %is_large : i1
    memref.store %new, %flags[%i] {loom.guarded} : memref<?xi1>
  } {loom.parallel}
  return
}

// CHECK-DAG: memref.load {{.*}} memref<64xf32>
func.func @gather(%x: memref<64xf32>, %at: memref<?xindex>, %n: index) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %zero) -> f64 {
    %j = memref.load %at[%i] : memref<?xindex>
    %element = memref.load %x[%j] {loom.guarded} : memref<64xf32>
    %wide = arith.extf %element : f32 to f64
    %next = arith.addf %so_far, %wide : f64
    scf.yield %next : f64
  } {loom.reduce = "arith.addf", loom.consecutive}
  return %total : f64
}
