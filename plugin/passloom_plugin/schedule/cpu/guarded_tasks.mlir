// Launches a task whose chunks may fail. A worker cannot unwind to its caller's loom_call, so each
// chunk runs under one of its own, and the caller fails once all have ended.

llvm.func @loom_call(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @loom_fail(i64, i64, i64)
llvm.func @loom_parallel(!llvm.ptr, !llvm.ptr, i64, i64)

// What runs a chunk, and its context; then the first failure's code, and its two numbers.
!task = !llvm.struct<(ptr, ptr, i32, array<2 x i64>)>
// A task, and the number of one of its chunks.
!chunk = !llvm.struct<(ptr, i64)>

llvm.func internal @loom_guarded_parallel(
    %runner: !llvm.ptr, %context: !llvm.ptr, %chunks: i64, %threads: i64) {
  %one = llvm.mlir.constant(1 : i64) : i64
  %success = llvm.mlir.constant(0 : i32) : i32
  %task = llvm.alloca %one x !task : (i64) -> !llvm.ptr
  %0 = llvm.mlir.zero : !task
  %1 = llvm.insertvalue %runner, %0[0] : !task
  %before = llvm.insertvalue %context, %1[1] : !task
  llvm.store %before, %task : !task, !llvm.ptr
  %guarded = llvm.mlir.addressof @loom_guarded_chunk : !llvm.ptr
  llvm.call @loom_parallel(%guarded, %task, %chunks, %threads) : (!llvm.ptr, !llvm.ptr, i64, i64) -> ()
  %after = llvm.load %task : !llvm.ptr -> !task
  %code = llvm.extractvalue %after[2] : !task
  %has_succeeded = llvm.icmp "eq" %code, %success : i32
  llvm.cond_br %has_succeeded, ^done, ^fail
^fail:
  %long_code = llvm.sext %code : i32 to i64
  %first = llvm.extractvalue %after[3, 0] : !task
  %second = llvm.extractvalue %after[3, 1] : !task
  llvm.call @loom_fail(%long_code, %first, %second) : (i64, i64, i64) -> ()
  llvm.unreachable
^done:
  llvm.return
}

llvm.func internal @loom_guarded_chunk(%task: !llvm.ptr, %number: i64) {
  %one = llvm.mlir.constant(1 : i64) : i64
  %success = llvm.mlir.constant(0 : i32) : i32
  %chunk = llvm.alloca %one x !chunk : (i64) -> !llvm.ptr
  %numbers = llvm.alloca %one x !llvm.array<2 x i64> : (i64) -> !llvm.ptr
  %0 = llvm.mlir.zero : !chunk
  %1 = llvm.insertvalue %task, %0[0] : !chunk
  %2 = llvm.insertvalue %number, %1[1] : !chunk
  llvm.store %2, %chunk : !chunk, !llvm.ptr
  %run = llvm.mlir.addressof @loom_run_chunk : !llvm.ptr
  %code = llvm.call @loom_call(%run, %chunk, %numbers) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %has_succeeded = llvm.icmp "eq" %code, %success : i32
  llvm.cond_br %has_succeeded, ^done, ^failed
^failed:
  %code_field = llvm.getelementptr %task[0, 2] : (!llvm.ptr) -> !llvm.ptr, !task
  %exchange = llvm.cmpxchg %code_field, %success, %code monotonic monotonic : !llvm.ptr, i32
  %is_first = llvm.extractvalue %exchange[1] : !llvm.struct<(i32, i1)>
  llvm.cond_br %is_first, ^record, ^done
^record:
  %numbers_field = llvm.getelementptr %task[0, 3] : (!llvm.ptr) -> !llvm.ptr, !task
  %both = llvm.load %numbers : !llvm.ptr -> !llvm.array<2 x i64>
  llvm.store %both, %numbers_field : !llvm.array<2 x i64>, !llvm.ptr
  llvm.br ^done
^done:
  llvm.return
}

llvm.func internal @loom_run_chunk(%chunk: !llvm.ptr, %results: !llvm.ptr) {
  %fields = llvm.load %chunk : !llvm.ptr -> !chunk
  %task = llvm.extractvalue %fields[0] : !chunk
  %number = llvm.extractvalue %fields[1] : !chunk
  %context_field = llvm.getelementptr %task[0, 1] : (!llvm.ptr) -> !llvm.ptr, !task
  %runner = llvm.load %task : !llvm.ptr -> !llvm.ptr
  %context = llvm.load %context_field : !llvm.ptr -> !llvm.ptr
  llvm.call %runner(%context, %number) : !llvm.ptr, (!llvm.ptr, i64) -> ()
  llvm.return
}
