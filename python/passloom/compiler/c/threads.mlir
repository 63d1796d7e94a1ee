// Does for a program in C what runtime/threads.py does for one in Python.

llvm.func @__register_atfork(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @__sched_cpucount(i64, !llvm.ptr) -> i32
llvm.func @atol(!llvm.ptr) -> i64
llvm.func @getenv(!llvm.ptr) -> !llvm.ptr
llvm.func @sched_getaffinity(i32, i64, !llvm.ptr) -> i32
llvm.func @loom_pool_reset()
llvm.func @loom_pool_set_limit(i64)

llvm.mlir.global internal constant @loom_c_variable("OMP_NUM_THREADS\00")
llvm.mlir.global internal @loom_c_cores(dense<0> : tensor<1024xi8>) : !llvm.array<1024 x i8>

llvm.func internal @loom_c_set_up_pool() {
  %null = llvm.mlir.zero : !llvm.ptr
  %zero = llvm.mlir.constant(0 : i64) : i64
  %this_process = llvm.mlir.constant(0 : i32) : i32
  %mask_bytes = llvm.mlir.constant(1024 : i64) : i64
  %variable = llvm.mlir.addressof @loom_c_variable : !llvm.ptr
  %mask = llvm.mlir.addressof @loom_c_cores : !llvm.ptr
  %reset = llvm.mlir.addressof @loom_pool_reset : !llvm.ptr
  // pthread_atfork, which is not in the shared libc.
  %0 = llvm.call @__register_atfork(%null, %null, %reset, %null)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %text = llvm.call @getenv(%variable) : (!llvm.ptr) -> !llvm.ptr
  %is_set = llvm.icmp "ne" %text, %null : !llvm.ptr
  llvm.cond_br %is_set, ^read, ^count
^read:
  %asked = llvm.call @atol(%text) : (!llvm.ptr) -> i64
  %is_positive = llvm.icmp "sgt" %asked, %zero : i64
  llvm.cond_br %is_positive, ^limit(%asked : i64), ^count
^count:
  %1 = llvm.call @sched_getaffinity(%this_process, %mask_bytes, %mask) : (i32, i64, !llvm.ptr) -> i32
  %2 = llvm.call @__sched_cpucount(%mask_bytes, %mask) : (i64, !llvm.ptr) -> i32
  %cores = llvm.sext %2 : i32 to i64
  llvm.br ^limit(%cores : i64)
^limit(%threads: i64):
  llvm.call @loom_pool_set_limit(%threads) : (i64) -> ()
  llvm.return
}
