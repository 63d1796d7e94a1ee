// What the functions for C call, and their state.

llvm.func @free(!llvm.ptr)
llvm.func @pthread_once(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @snprintf(!llvm.ptr, i64, !llvm.ptr, ...) -> i32
llvm.func @strlen(!llvm.ptr) -> i64
llvm.func @loom_allocate(i64) -> !llvm.ptr
llvm.func @loom_call(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @loom_fail(i64, i64, i64)
llvm.func @loom_packed(!llvm.ptr, !llvm.ptr)
llvm.func @loom_set_up()

llvm.mlir.global internal @loom_c_once(0 : i32) : i32

llvm.func internal @loom_c_format(%text: !llvm.ptr, %room: i64, %format: !llvm.ptr, %a: i64, %b: i64) {
  %0 = llvm.call @snprintf(%text, %room, %format, %a, %b)
      vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>) : (!llvm.ptr, i64, !llvm.ptr, i64, i64) -> i32
  llvm.return
}
