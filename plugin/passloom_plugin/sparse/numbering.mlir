// Row 0 of the table holds keys below `size`. Afterwards it begins with each of them once, in
// order, and row 1 has the place in that list of each key that was given. Returns the length of
// the list. Rows 2 and 3 are scratch.
func.func private @loom_number(%table: memref<4x?xindex>, %size: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c64 = arith.constant 64 : index
  %none = arith.constant -1 : index
  %most_bits = arith.constant 11 : index
  %cursors = memref.alloca() : memref<2048xindex>
  %count = memref.dim %table, %c1 : memref<4x?xindex>
  scf.for %at = %c0 to %count step %c1 {
    memref.store %at, %table[%c1, %at] : memref<4x?xindex>
  }

  // A radix sort. Each pass moves the keys and their origins to the other two rows, so an odd
  // number of passes leaves them in rows 2 and 3.
  %zeros = math.ctlz %size : index
  %length = arith.subi %c64, %zeros : index
  %needed = arith.ceildivui %length, %most_bits : index
  %passes = arith.ori %needed, %c1 : index
  %bits = arith.ceildivui %length, %passes : index
  %buckets = arith.shli %c1, %bits : index
  %mask = arith.subi %buckets, %c1 : index
  scf.for %pass = %c0 to %passes step %c1 {
    %shift = arith.muli %pass, %bits : index
    %twice = arith.muli %pass, %c2 : index
    %keys = arith.andi %twice, %c2 : index
    %origins = arith.addi %keys, %c1 : index
    %new_keys = arith.xori %keys, %c2 : index
    %new_origins = arith.addi %new_keys, %c1 : index
    scf.for %bucket = %c0 to %buckets step %c1 {
      memref.store %c0, %cursors[%bucket] : memref<2048xindex>
    }
    scf.for %at = %c0 to %count step %c1 {
      %key = memref.load %table[%keys, %at] : memref<4x?xindex>
      %high = arith.shrui %key, %shift : index
      %bucket = arith.andi %high, %mask : index
      %so_far = memref.load %cursors[%bucket] : memref<2048xindex>
      %more = arith.addi %so_far, %c1 : index
      memref.store %more, %cursors[%bucket] : memref<2048xindex>
    }
    %total = scf.for %bucket = %c0 to %buckets step %c1 iter_args(%start = %c0) -> index {
      %own = memref.load %cursors[%bucket] : memref<2048xindex>
      memref.store %start, %cursors[%bucket] : memref<2048xindex>
      %end = arith.addi %start, %own : index
      scf.yield %end : index
    }
    scf.for %at = %c0 to %count step %c1 {
      %key = memref.load %table[%keys, %at] : memref<4x?xindex>
      %origin = memref.load %table[%origins, %at] : memref<4x?xindex>
      %high = arith.shrui %key, %shift : index
      %bucket = arith.andi %high, %mask : index
      %place = memref.load %cursors[%bucket] : memref<2048xindex>
      %next = arith.addi %place, %c1 : index
      memref.store %next, %cursors[%bucket] : memref<2048xindex>
      memref.store %key, %table[%new_keys, %place] : memref<4x?xindex>
      memref.store %origin, %table[%new_origins, %place] : memref<4x?xindex>
    }
  }

  %last:2 = scf.for %at = %c0 to %count step %c1
      iter_args(%latest = %none, %previous = %none) -> (index, index) {
    %key = memref.load %table[%c2, %at] : memref<4x?xindex>
    %origin = memref.load %table[%c3, %at] : memref<4x?xindex>
    %is_new = arith.cmpi ne, %key, %previous : index
    %step = arith.index_castui %is_new : i1 to index
    %number = arith.addi %latest, %step : index
    memref.store %key, %table[%c0, %number] : memref<4x?xindex>
    memref.store %number, %table[%c1, %origin] : memref<4x?xindex>
    scf.yield %number, %key : index, index
  }
  %distinct = arith.addi %last#0, %c1 : index
  return %distinct : index
}
