// Checks compressed rows a strip at a time, for the loops of a kernel or for its caller.

llvm.func @loom_fail(i64, i64, i64)
llvm.func @i32_rows_are_fit(!llvm.ptr, !llvm.ptr, i64, i64, i64, i64, i1, !llvm.ptr) -> i1
llvm.func @i64_rows_are_fit(!llvm.ptr, !llvm.ptr, i64, i64, i64, i64, i1, !llvm.ptr) -> i1

// indptr and indices; their width in bytes, the number of entries, and the bound on an index;
// whether the rows must be sorted; any marks for finding repeats; the rows in a strip; and whether
// a row was unfit.
!record = !llvm.struct<(ptr, ptr, i64, i64, i64, i64, ptr, i64, i64)>

// With no record, all the rows are one strip.
func.func @loom_check_rows(%address: i64, %first: i64, %stop: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %four = arith.constant 4 : i64
  %has_record = arith.cmpi ne, %address, %zero : i64
  %has_rows = arith.cmpi slt, %first, %stop : i64
  %is_due = arith.andi %has_record, %has_rows : i1
  %result = scf.if %is_due -> i64 {
    %record = llvm.inttoptr %address : i64 to !llvm.ptr
    %fields = llvm.load %record : !llvm.ptr -> !record
    %indptr = llvm.extractvalue %fields[0] : !record
    %indices = llvm.extractvalue %fields[1] : !record
    %width = llvm.extractvalue %fields[2] : !record
    %entries = llvm.extractvalue %fields[3] : !record
    %bound = llvm.extractvalue %fields[4] : !record
    %order = llvm.extractvalue %fields[5] : !record
    %marks = llvm.extractvalue %fields[6] : !record
    %strip = llvm.extractvalue %fields[7] : !record
    %sorted = arith.cmpi ne, %order, %zero : i64
    %full = arith.addi %first, %strip : i64
    %end = arith.minsi %full, %stop : i64
    %is_narrow = arith.cmpi eq, %width, %four : i64
    %are_fit = scf.if %is_narrow -> i1 {
      %verdict = llvm.call @i32_rows_are_fit(%indptr, %indices, %first, %end, %entries, %bound, %sorted, %marks)
          : (!llvm.ptr, !llvm.ptr, i64, i64, i64, i64, i1, !llvm.ptr) -> i1
      scf.yield %verdict : i1
    } else {
      %verdict = llvm.call @i64_rows_are_fit(%indptr, %indices, %first, %end, %entries, %bound, %sorted, %marks)
          : (!llvm.ptr, !llvm.ptr, i64, i64, i64, i64, i1, !llvm.ptr) -> i1
      scf.yield %verdict : i1
    }
    %checked = scf.if %are_fit -> i64 {
      scf.yield %end : i64
    } else {
      %note = llvm.getelementptr %record[0, 8] : (!llvm.ptr) -> !llvm.ptr, !record
      llvm.store %one, %note atomic monotonic {alignment = 8} : i64, !llvm.ptr
      scf.yield %first : i64
    }
    scf.yield %checked : i64
  } else {
    %end = arith.maxsi %first, %stop : i64
    scf.yield %end : i64
  }
  return %result : i64
}

func.func @loom_require_rows(%address: i64) {
  %zero = arith.constant 0 : i64
  %unfit_rows = arith.constant -3 : i64
  %has_record = arith.cmpi ne, %address, %zero : i64
  scf.if %has_record {
    %record = llvm.inttoptr %address : i64 to !llvm.ptr
    %fields = llvm.load %record : !llvm.ptr -> !record
    %note = llvm.extractvalue %fields[8] : !record
    %was_unfit = arith.cmpi ne, %note, %zero : i64
    scf.if %was_unfit {
      llvm.call @loom_fail(%unfit_rows, %zero, %zero) : (i64, i64, i64) -> ()
    }
  }
  return
}

// Returns the number of rows if all are fit, and else less.
func.func @loom_check_all_rows(%address: i64, %rows: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %checked = scf.while (%first = %zero) : (i64) -> i64 {
    %end = func.call @loom_check_rows(%address, %first, %rows) : (i64, i64, i64) -> i64
    %goes_on = arith.cmpi slt, %first, %end : i64
    scf.condition(%goes_on) %end : i64
  } do {
  ^bb0(%end: i64):
    scf.yield %end : i64
  }
  return %checked : i64
}
