// Lets compiled code give up, from any depth, and return a failure to Python.

llvm.func @_setjmp(!llvm.ptr) -> i32 attributes {passthrough = ["returns_twice"]}
llvm.func @_longjmp(!llvm.ptr, i32)
llvm.func @free(!llvm.ptr)
llvm.func @madvise(!llvm.ptr, i64, i32) -> i32
llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @pthread_getspecific(i32) -> !llvm.ptr
llvm.func @pthread_key_create(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_setspecific(i32, !llvm.ptr) -> i32

// For each thread, the call that it is in: where its results go, and a jmp_buf.
!call = !llvm.struct<(ptr, array<64 x i64>)>
llvm.mlir.global internal @loom_call_key(0 : i32) : i32

llvm.func @loom_set_up() {
  %key = llvm.mlir.addressof @loom_call_key : !llvm.ptr
  %no_destructor = llvm.mlir.zero : !llvm.ptr
  %0 = llvm.call @pthread_key_create(%key, %no_destructor) : (!llvm.ptr, !llvm.ptr) -> i32
  llvm.return
}

// Returns 0, or the code that was given to loom_fail, whose numbers are then in `results`.
llvm.func @loom_call(%function: !llvm.ptr, %arguments: !llvm.ptr, %results: !llvm.ptr) -> i32 {
  %one = llvm.mlir.constant(1 : i64) : i64
  %success = llvm.mlir.constant(0 : i32) : i32
  %call = llvm.alloca %one x !call : (i64) -> !llvm.ptr
  %key_address = llvm.mlir.addressof @loom_call_key : !llvm.ptr
  %key = llvm.load %key_address : !llvm.ptr -> i32
  llvm.store %results, %call : !llvm.ptr, !llvm.ptr
  %0 = llvm.call @pthread_setspecific(%key, %call) : (i32, !llvm.ptr) -> i32
  %landing = llvm.getelementptr %call[0, 1] : (!llvm.ptr) -> !llvm.ptr, !call
  %code = llvm.call @_setjmp(%landing) : (!llvm.ptr) -> i32
  %is_first_time = llvm.icmp "eq" %code, %success : i32
  llvm.cond_br %is_first_time, ^run, ^done
^run:
  llvm.call %function(%arguments, %results) : !llvm.ptr, (!llvm.ptr, !llvm.ptr) -> ()
  llvm.br ^done
^done:
  llvm.return %code : i32
}

// Never called from the pool's workers: a task neither allocates nor asserts.
llvm.func @loom_fail(%code: i64, %first: i64, %second: i64) {
  %key_address = llvm.mlir.addressof @loom_call_key : !llvm.ptr
  %key = llvm.load %key_address : !llvm.ptr -> i32
  %call = llvm.call @pthread_getspecific(%key) : (i32) -> !llvm.ptr
  %results = llvm.load %call : !llvm.ptr -> !llvm.ptr
  %next = llvm.getelementptr %results[1] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.store %first, %results : i64, !llvm.ptr
  llvm.store %second, %next : i64, !llvm.ptr
  %landing = llvm.getelementptr %call[0, 1] : (!llvm.ptr) -> !llvm.ptr, !call
  %short_code = llvm.trunc %code : i64 to i32
  llvm.call @_longjmp(%landing, %short_code) : (!llvm.ptr, i32) -> ()
  llvm.unreachable
}

// malloc that fails the call with code -1. Like NumPy, it asks for huge pages from 4 MiB up:
// page faults would otherwise take longer than the kernel.
llvm.func @loom_allocate(%size: i64) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %out_of_memory = llvm.mlir.constant(-1 : i64) : i64
  %large = llvm.mlir.constant(4194304 : i64) : i64
  %page_mask = llvm.mlir.constant(-4096 : i64) : i64
  %madv_hugepage = llvm.mlir.constant(14 : i32) : i32
  %memory = llvm.call @malloc(%size) : (i64) -> !llvm.ptr
  %has_failed = llvm.icmp "eq" %memory, %null : !llvm.ptr
  llvm.cond_br %has_failed, ^fail, ^allocated
^fail:
  llvm.call @loom_fail(%out_of_memory, %size, %size) : (i64, i64, i64) -> ()
  llvm.unreachable
^allocated:
  %is_large = llvm.icmp "uge" %size, %large : i64
  llvm.cond_br %is_large, ^advise, ^done
^advise:
  %address = llvm.ptrtoint %memory : !llvm.ptr to i64
  %page_address = llvm.and %address, %page_mask : i64
  %page = llvm.inttoptr %page_address : i64 to !llvm.ptr
  %0 = llvm.call @madvise(%page, %size, %madv_hugepage) : (!llvm.ptr, i64, i32) -> i32
  llvm.br ^done
^done:
  llvm.return %memory : !llvm.ptr
}

// free that leaves alone what the program does not own: an argument's memory is the caller's.
llvm.func @loom_release(%memory: !llvm.ptr) {
  %not_owned = llvm.mlir.constant(0xDEADBEEF : i64) : i64
  %address = llvm.ptrtoint %memory : !llvm.ptr to i64
  %is_owned = llvm.icmp "ne" %address, %not_owned : i64
  llvm.cond_br %is_owned, ^free, ^done
^free:
  llvm.call @free(%memory) : (!llvm.ptr) -> ()
  llvm.br ^done
^done:
  llvm.return
}
