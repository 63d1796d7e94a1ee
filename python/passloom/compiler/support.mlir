// Lets compiled code give up, from any depth, and return a failure to Python with nothing leaked.

llvm.func @_setjmp(!llvm.ptr) -> i32 attributes {passthrough = ["returns_twice"]}
llvm.func @_longjmp(!llvm.ptr, i32)
llvm.func @free(!llvm.ptr)
llvm.func @madvise(!llvm.ptr, i64, i32) -> i32
llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @pthread_attr_destroy(!llvm.ptr) -> i32
llvm.func @pthread_attr_getstack(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_getattr_np(i64, !llvm.ptr) -> i32
llvm.func @pthread_getspecific(i32) -> !llvm.ptr
llvm.func @pthread_key_create(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_self() -> i64
llvm.func @pthread_setspecific(i32, !llvm.ptr) -> i32
llvm.func @realloc(!llvm.ptr, i64) -> !llvm.ptr

// The buffers that a call has allocated and not yet freed: their list, its length and its capacity.
!live = !llvm.struct<(ptr, i64, i64)>
// For each thread, the call that it is in: its live buffers, where its results go, and a jmp_buf.
!call = !llvm.struct<(!live, ptr, array<64 x i64>)>
llvm.mlir.global internal @loom_call_key(0 : i32) : i32
// For each thread, the lowest address that its stack may reach.
llvm.mlir.global internal @loom_floor_key(0 : i32) : i32

llvm.func @loom_set_up() {
  %call_key = llvm.mlir.addressof @loom_call_key : !llvm.ptr
  %floor_key = llvm.mlir.addressof @loom_floor_key : !llvm.ptr
  %no_destructor = llvm.mlir.zero : !llvm.ptr
  %0 = llvm.call @pthread_key_create(%call_key, %no_destructor) : (!llvm.ptr, !llvm.ptr) -> i32
  %1 = llvm.call @pthread_key_create(%floor_key, %no_destructor) : (!llvm.ptr, !llvm.ptr) -> i32
  llvm.return
}

llvm.func internal @loom_current_call() -> !llvm.ptr {
  %key_address = llvm.mlir.addressof @loom_call_key : !llvm.ptr
  %key = llvm.load %key_address : !llvm.ptr -> i32
  %call = llvm.call @pthread_getspecific(%key) : (i32) -> !llvm.ptr
  llvm.return %call : !llvm.ptr
}

// Returns 0, or the code that was given to loom_fail, whose numbers are then in `results`.
// Calls may nest.
llvm.func @loom_call(%function: !llvm.ptr, %arguments: !llvm.ptr, %results: !llvm.ptr) -> i32 {
  %one = llvm.mlir.constant(1 : i64) : i64
  %success = llvm.mlir.constant(0 : i32) : i32
  %none = llvm.mlir.zero : !live
  %call = llvm.alloca %one x !call : (i64) -> !llvm.ptr
  llvm.store %none, %call : !live, !llvm.ptr
  %results_field = llvm.getelementptr %call[0, 1] : (!llvm.ptr) -> !llvm.ptr, !call
  llvm.store %results, %results_field : !llvm.ptr, !llvm.ptr
  %outer = llvm.call @loom_current_call() : () -> !llvm.ptr
  %key_address = llvm.mlir.addressof @loom_call_key : !llvm.ptr
  %key = llvm.load %key_address : !llvm.ptr -> i32
  %0 = llvm.call @pthread_setspecific(%key, %call) : (i32, !llvm.ptr) -> i32
  %landing = llvm.getelementptr %call[0, 2] : (!llvm.ptr) -> !llvm.ptr, !call
  %code = llvm.call @_setjmp(%landing) : (!llvm.ptr) -> i32
  %is_first_time = llvm.icmp "eq" %code, %success : i32
  llvm.cond_br %is_first_time, ^run, ^done
^run:
  llvm.call %function(%arguments, %results) : !llvm.ptr, (!llvm.ptr, !llvm.ptr) -> ()
  llvm.br ^done
^done:
  %list = llvm.load volatile %call : !llvm.ptr -> !llvm.ptr
  llvm.call @free(%list) : (!llvm.ptr) -> ()
  %1 = llvm.call @pthread_setspecific(%key, %outer) : (i32, !llvm.ptr) -> i32
  llvm.return %code : i32
}

// A task that calls this needs the launcher of guarded_tasks.mlir.
llvm.func @loom_fail(%code: i64, %first: i64, %second: i64) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %call = llvm.call @loom_current_call() : () -> !llvm.ptr
  %live = llvm.load %call : !llvm.ptr -> !live
  %list = llvm.extractvalue %live[0] : !live
  %length = llvm.extractvalue %live[1] : !live
  llvm.br ^test(%zero : i64)
^test(%at: i64):
  %goes_on = llvm.icmp "ult" %at, %length : i64
  llvm.cond_br %goes_on, ^free, ^unwind
^free:
  %slot = llvm.getelementptr %list[%at] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %buffer = llvm.load %slot : !llvm.ptr -> !llvm.ptr
  llvm.call @free(%buffer) : (!llvm.ptr) -> ()
  %following = llvm.add %at, %one : i64
  llvm.br ^test(%following : i64)
^unwind:
  %results_field = llvm.getelementptr %call[0, 1] : (!llvm.ptr) -> !llvm.ptr, !call
  %results = llvm.load %results_field : !llvm.ptr -> !llvm.ptr
  %next = llvm.getelementptr %results[1] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.store %first, %results : i64, !llvm.ptr
  llvm.store %second, %next : i64, !llvm.ptr
  %landing = llvm.getelementptr %call[0, 2] : (!llvm.ptr) -> !llvm.ptr, !call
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
  %slot = llvm.call @loom_new_slot() : () -> !llvm.ptr
  %memory = llvm.call @malloc(%size) : (i64) -> !llvm.ptr
  llvm.store %memory, %slot : !llvm.ptr, !llvm.ptr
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

// Makes the list of live buffers one longer, and returns the address of its new end.
llvm.func internal @loom_new_slot() -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %out_of_memory = llvm.mlir.constant(-1 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %eight = llvm.mlir.constant(8 : i64) : i64
  %call = llvm.call @loom_current_call() : () -> !llvm.ptr
  %live = llvm.load %call : !llvm.ptr -> !live
  %old_list = llvm.extractvalue %live[0] : !live
  %length = llvm.extractvalue %live[1] : !live
  %old_capacity = llvm.extractvalue %live[2] : !live
  %is_full = llvm.icmp "eq" %length, %old_capacity : i64
  llvm.cond_br %is_full, ^grow, ^append(%old_list, %old_capacity : !llvm.ptr, i64)
^grow:
  %0 = llvm.add %old_capacity, %eight : i64
  %new_capacity = llvm.add %0, %0 : i64
  %bytes = llvm.mul %new_capacity, %eight : i64
  %new_list = llvm.call @realloc(%old_list, %bytes) : (!llvm.ptr, i64) -> !llvm.ptr
  %has_failed = llvm.icmp "eq" %new_list, %null : !llvm.ptr
  llvm.cond_br %has_failed, ^fail, ^append(%new_list, %new_capacity : !llvm.ptr, i64)
^fail:
  llvm.call @loom_fail(%out_of_memory, %bytes, %bytes) : (i64, i64, i64) -> ()
  llvm.unreachable
^append(%list: !llvm.ptr, %capacity: i64):
  %longer = llvm.add %length, %one : i64
  %1 = llvm.insertvalue %list, %live[0] : !live
  %2 = llvm.insertvalue %longer, %1[1] : !live
  %3 = llvm.insertvalue %capacity, %2[2] : !live
  llvm.store %3, %call : !live, !llvm.ptr
  %slot = llvm.getelementptr %list[%length] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  llvm.return %slot : !llvm.ptr
}

// free that leaves alone what the program does not own: an argument's memory is the caller's.
llvm.func @loom_release(%memory: !llvm.ptr) {
  %not_owned = llvm.mlir.constant(0xDEADBEEF : i64) : i64
  %address = llvm.ptrtoint %memory : !llvm.ptr to i64
  %is_owned = llvm.icmp "ne" %address, %not_owned : i64
  llvm.cond_br %is_owned, ^free, ^done
^free:
  llvm.call @loom_forget(%memory) : (!llvm.ptr) -> ()
  llvm.call @free(%memory) : (!llvm.ptr) -> ()
  llvm.br ^done
^done:
  llvm.return
}

// Takes a buffer off the list of live ones. The newest are the likeliest, so it starts at the end.
llvm.func internal @loom_forget(%memory: !llvm.ptr) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %call = llvm.call @loom_current_call() : () -> !llvm.ptr
  %list = llvm.load %call : !llvm.ptr -> !llvm.ptr
  %length_field = llvm.getelementptr %call[0, 1] : (!llvm.ptr) -> !llvm.ptr, !live
  %length = llvm.load %length_field : !llvm.ptr -> i64
  llvm.br ^test(%length : i64)
^test(%left: i64):
  %goes_on = llvm.icmp "ne" %left, %zero : i64
  llvm.cond_br %goes_on, ^compare, ^done
^compare:
  %at = llvm.sub %left, %one : i64
  %slot = llvm.getelementptr %list[%at] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %buffer = llvm.load %slot : !llvm.ptr -> !llvm.ptr
  %is_found = llvm.icmp "eq" %buffer, %memory : !llvm.ptr
  llvm.cond_br %is_found, ^remove, ^test(%at : i64)
^remove:
  %shorter = llvm.sub %length, %one : i64
  %last_slot = llvm.getelementptr %list[%shorter] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %last = llvm.load %last_slot : !llvm.ptr -> !llvm.ptr
  llvm.store %last, %slot : !llvm.ptr, !llvm.ptr
  llvm.store %shorter, %length_field : i64, !llvm.ptr
  llvm.br ^done
^done:
  llvm.return
}

// Whether this thread has 256 KiB of stack left, or a quarter of a small stack.
llvm.func @loom_stack_has_room() -> i1 {
  %null = llvm.mlir.zero : !llvm.ptr
  %key_address = llvm.mlir.addressof @loom_floor_key : !llvm.ptr
  %key = llvm.load %key_address : !llvm.ptr -> i32
  %known = llvm.call @pthread_getspecific(%key) : (i32) -> !llvm.ptr
  %is_known = llvm.icmp "ne" %known, %null : !llvm.ptr
  llvm.cond_br %is_known, ^compare(%known : !llvm.ptr), ^ask
^ask:
  %found = llvm.call @loom_stack_floor() : () -> !llvm.ptr
  %0 = llvm.call @pthread_setspecific(%key, %found) : (i32, !llvm.ptr) -> i32
  llvm.br ^compare(%found : !llvm.ptr)
^compare(%floor: !llvm.ptr):
  %top = llvm.intr.stacksave : !llvm.ptr
  %has_room = llvm.icmp "ugt" %top, %floor : !llvm.ptr
  llvm.return %has_room : i1
}

// Null if the system cannot tell.
llvm.func internal @loom_stack_floor() -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %success = llvm.mlir.constant(0 : i32) : i32
  %one = llvm.mlir.constant(1 : i64) : i64
  %four = llvm.mlir.constant(4 : i64) : i64
  %usual_room = llvm.mlir.constant(262144 : i64) : i64
  %attributes = llvm.alloca %one x !llvm.array<16 x i64> : (i64) -> !llvm.ptr
  %bottom_field = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %size_field = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  %thread = llvm.call @pthread_self() : () -> i64
  %status = llvm.call @pthread_getattr_np(%thread, %attributes) : (i64, !llvm.ptr) -> i32
  %has_succeeded = llvm.icmp "eq" %status, %success : i32
  llvm.cond_br %has_succeeded, ^read, ^unknown
^read:
  %0 = llvm.call @pthread_attr_getstack(%attributes, %bottom_field, %size_field)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %1 = llvm.call @pthread_attr_destroy(%attributes) : (!llvm.ptr) -> i32
  %bottom = llvm.load %bottom_field : !llvm.ptr -> !llvm.ptr
  %size = llvm.load %size_field : !llvm.ptr -> i64
  %quarter = llvm.udiv %size, %four : i64
  %room = llvm.intr.umin(%quarter, %usual_room) : (i64, i64) -> i64
  %floor = llvm.getelementptr %bottom[%room] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  llvm.return %floor : !llvm.ptr
^unknown:
  llvm.return %null : !llvm.ptr
}
