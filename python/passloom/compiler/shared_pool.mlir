// Sends a bundle's tasks to the pool of its process, which may not be the one that it brings along.

llvm.func @loom_parallel(!llvm.ptr, !llvm.ptr, i64, i64)

// `load_kernel` sets both.
llvm.mlir.global external @loom_bundle_threads(1024 : i64) : i64
llvm.mlir.global external @loom_parallel.pointer() : !llvm.ptr {
  %own = llvm.mlir.addressof @loom_parallel : !llvm.ptr
  llvm.return %own : !llvm.ptr
}

llvm.func internal @loom_shared_parallel(
    %function: !llvm.ptr, %context: !llvm.ptr, %chunks: i64, %wanted: i64) {
  %most_address = llvm.mlir.addressof @loom_bundle_threads : !llvm.ptr
  %launch_address = llvm.mlir.addressof @loom_parallel.pointer : !llvm.ptr
  %most = llvm.load %most_address : !llvm.ptr -> i64
  %launch = llvm.load %launch_address : !llvm.ptr -> !llvm.ptr
  %threads = llvm.intr.smin(%wanted, %most) : (i64, i64) -> i64
  llvm.call %launch(%function, %context, %chunks, %threads)
      : !llvm.ptr, (!llvm.ptr, !llvm.ptr, i64, i64) -> ()
  llvm.return
}
