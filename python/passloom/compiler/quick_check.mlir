// Whether a strip of compressed rows is fit for a kernel. The loader defines !int.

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

// It counts the places where the index does not rise, in a loop that vectorizes. The rows are
// sorted if all of those places are the starts of rows.
func.func private @are_sorted_and_in_range(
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

func.func private @are_in_range(%indices: !llvm.ptr, %start: i64, %stop: i64, %bound: !int) -> i1 {
  %one = arith.constant 1 : i64
  %none = arith.constant 0 : !int
  %largest = scf.for %at = %start to %stop step %one iter_args(%most = %none) -> !int : i64 {
    %index = func.call @at(%indices, %at) : (!llvm.ptr, i64) -> !int
    %larger = arith.maxui %most, %index : !int
    scf.yield %larger : !int
  }
  %is_empty = arith.cmpi eq, %start, %stop : i64
  %is_small = arith.cmpi ult, %largest, %bound : !int
  %verdict = arith.ori %is_empty, %is_small : i1
  return %verdict : i1
}

// An index's mark is the end of the last row that had it.
func.func private @are_distinct(
    %indptr: !llvm.ptr, %indices: !llvm.ptr, %first: i64, %end: i64, %marks: !llvm.ptr) -> i1 {
  %one = arith.constant 1 : i64
  %true = arith.constant true
  %verdict = scf.for %row = %first to %end step %one iter_args(%before = %true) -> i1 : i64 {
    %next = arith.addi %row, %one : i64
    %start = func.call @position(%indptr, %row) : (!llvm.ptr, i64) -> i64
    %stop = func.call @position(%indptr, %next) : (!llvm.ptr, i64) -> i64
    %own = func.call @at(%indptr, %next) : (!llvm.ptr, i64) -> !int
    %after = scf.for %at = %start to %stop step %one iter_args(%so_far = %before) -> i1 : i64 {
      %index = func.call @position(%indices, %at) : (!llvm.ptr, i64) -> i64
      %address = llvm.getelementptr inbounds %marks[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !int
      %mark = llvm.load %address : !llvm.ptr -> !int
      llvm.store %own, %address : !int, !llvm.ptr
      %is_new = arith.cmpi ne, %mark, %own : !int
      %all = arith.andi %so_far, %is_new : i1
      scf.yield %all : i1
    }
    scf.yield %after : i1
  }
  return %verdict : i1
}

func.func private @positions_rise(%indptr: !llvm.ptr, %first: i64, %end: i64, %entries: i64) -> i1 {
  %one = arith.constant 1 : i64
  %start = func.call @position(%indptr, %first) : (!llvm.ptr, i64) -> i64
  %stop = func.call @position(%indptr, %end) : (!llvm.ptr, i64) -> i64
  %last = arith.maxui %start, %stop : i64
  %are_inside = arith.cmpi ule, %last, %entries : i64
  %verdict = scf.for %row = %first to %end step %one iter_args(%so_far = %are_inside) -> i1 : i64 {
    %next = arith.addi %row, %one : i64
    %own = func.call @at(%indptr, %row) : (!llvm.ptr, i64) -> !int
    %later = func.call @at(%indptr, %next) : (!llvm.ptr, i64) -> !int
    %in_order = arith.cmpi sle, %own, %later : !int
    %all = arith.andi %so_far, %in_order : i1
    scf.yield %all : i1
  }
  return %verdict : i1
}

// With marks, unsorted rows must be free of repeats.
func.func @rows_are_fit(%indptr: !llvm.ptr, %indices: !llvm.ptr, %first: i64, %end: i64,
    %entries: i64, %long_bound: i64, %must_be_sorted: i1, %marks: !llvm.ptr) -> i1 {
  %as_index = arith.index_cast %long_bound : i64 to index
  %bound = arith.index_cast %as_index : index to !int
  %rise = func.call @positions_rise(%indptr, %first, %end, %entries) : (!llvm.ptr, i64, i64, i64) -> i1
  cf.cond_br %rise, ^indices, ^done(%rise : i1)
^indices:
  cf.cond_br %must_be_sorted, ^sorted, ^unsorted
^sorted:
  %are_sorted = func.call @are_sorted_and_in_range(%indptr, %indices, %first, %end, %bound)
      : (!llvm.ptr, !llvm.ptr, i64, i64, !int) -> i1
  cf.br ^done(%are_sorted : i1)
^unsorted:
  %start = func.call @position(%indptr, %first) : (!llvm.ptr, i64) -> i64
  %stop = func.call @position(%indptr, %end) : (!llvm.ptr, i64) -> i64
  %are_in_range = func.call @are_in_range(%indices, %start, %stop, %bound) : (!llvm.ptr, i64, i64, !int) -> i1
  %null = llvm.mlir.zero : !llvm.ptr
  %has_marks = llvm.icmp "ne" %marks, %null : !llvm.ptr
  %goes_on = arith.andi %are_in_range, %has_marks : i1
  cf.cond_br %goes_on, ^repeats, ^done(%are_in_range : i1)
^repeats:
  %are_distinct = func.call @are_distinct(%indptr, %indices, %first, %end, %marks)
      : (!llvm.ptr, !llvm.ptr, i64, i64, !llvm.ptr) -> i1
  cf.br ^done(%are_distinct : i1)
^done(%verdict: i1):
  return %verdict : i1
}
