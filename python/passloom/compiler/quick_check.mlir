// Whether compressed rows are valid, sorted and free of repeats. The loader defines !int.
//
// Within a block of rows it counts the places where the index does not rise, in a loop that
// vectorizes. The rows are sorted if all of those places are the starts of rows.

func.func private @at(%array: !llvm.ptr, %index: i64) -> !int {
  %address = llvm.getelementptr inbounds %array[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !int
  %element = llvm.load %address : !llvm.ptr -> !int
  return %element : !int
}

func.func private @position(%indptr: !llvm.ptr, %row: i64) -> i64 {
  %narrow = func.call @at(%indptr, %row) : (!llvm.ptr, i64) -> !int
  %index = arith.index_cast %narrow : !int to index
  %position = arith.index_cast %index : index to i64
  return %position : i64
}

// 1 if indices[at] <= indices[at - 1], else 0.
func.func private @falls(%indices: !llvm.ptr, %at: i64) -> !int {
  %one = arith.constant 1 : i64
  %before = arith.subi %at, %one : i64
  %previous = func.call @at(%indices, %before) : (!llvm.ptr, i64) -> !int
  %current = func.call @at(%indices, %at) : (!llvm.ptr, i64) -> !int
  %falls = arith.cmpi sle, %current, %previous : !int
  %count = arith.extui %falls : i1 to !int
  return %count : !int
}

func.func private @block_is_canonical(
    %indptr: !llvm.ptr, %indices: !llvm.ptr, %first: i64, %end: i64, %bound: !int) -> i1 {
  %one = arith.constant 1 : i64
  %none = arith.constant 0 : !int
  %true = arith.constant true
  %start = func.call @position(%indptr, %first) : (!llvm.ptr, i64) -> i64
  %stop = func.call @position(%indptr, %end) : (!llvm.ptr, i64) -> i64
  %is_empty = arith.cmpi eq, %start, %stop : i64
  %verdict = scf.if %is_empty -> i1 {
    scf.yield %true : i1
  } else {
    %head = func.call @at(%indices, %start) : (!llvm.ptr, i64) -> !int
    %second = arith.addi %start, %one : i64
    %falls, %largest = scf.for %at = %second to %stop step %one
        iter_args(%count = %none, %most = %head) -> (!int, !int) : i64 {
      %index = func.call @at(%indices, %at) : (!llvm.ptr, i64) -> !int
      %fall = func.call @falls(%indices, %at) : (!llvm.ptr, i64) -> !int
      %more = arith.addi %count, %fall : !int
      %larger = arith.maxui %most, %index : !int
      scf.yield %more, %larger : !int, !int
    }
    %second_row = arith.addi %first, %one : i64
    %at_starts, %_ = scf.for %row = %second_row to %end step %one
        iter_args(%count = %none, %previous = %start) -> (!int, i64) : i64 {
      %at = func.call @position(%indptr, %row) : (!llvm.ptr, i64) -> i64
      %is_new = arith.cmpi ne, %at, %previous : i64
      %is_inside = arith.cmpi ne, %at, %stop : i64
      %counts = arith.andi %is_new, %is_inside : i1
      %more = scf.if %counts -> !int {
        %fall = func.call @falls(%indices, %at) : (!llvm.ptr, i64) -> !int
        %sum = arith.addi %count, %fall : !int
        scf.yield %sum : !int
      } else {
        scf.yield %count : !int
      }
      scf.yield %more, %at : !int, i64
    }
    %is_sorted = arith.cmpi eq, %falls, %at_starts : !int
    %is_in_range = arith.cmpi ult, %largest, %bound : !int
    %both = arith.andi %is_sorted, %is_in_range : i1
    scf.yield %both : i1
  }
  return %verdict : i1
}

// The caller has checked the first and the last element of indptr.
func.func @is_canonical(%indptr: !llvm.ptr, %indices: !llvm.ptr, %rows: i64, %bound: !int) -> i32 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %block = arith.constant 256 : i64
  %true = arith.constant true
  %rises = scf.for %row = %zero to %rows step %one iter_args(%so_far = %true) -> i1 : i64 {
    %next = arith.addi %row, %one : i64
    %start = func.call @at(%indptr, %row) : (!llvm.ptr, i64) -> !int
    %stop = func.call @at(%indptr, %next) : (!llvm.ptr, i64) -> !int
    %in_order = arith.cmpi sle, %start, %stop : !int
    %all = arith.andi %so_far, %in_order : i1
    scf.yield %all : i1
  }
  %safe_rows = arith.select %rises, %rows, %zero : i64
  %verdict = scf.for %first = %zero to %safe_rows step %block iter_args(%so_far = %rises) -> i1 : i64 {
    %full = arith.addi %first, %block : i64
    %end = arith.minsi %full, %rows : i64
    %is_good = func.call @block_is_canonical(%indptr, %indices, %first, %end, %bound)
        : (!llvm.ptr, !llvm.ptr, i64, i64, !int) -> i1
    %all = arith.andi %so_far, %is_good : i1
    scf.yield %all : i1
  }
  %result = arith.extui %verdict : i1 to i32
  return %result : i32
}
