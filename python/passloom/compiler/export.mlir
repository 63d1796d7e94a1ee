// What the JIT finds in MLIR's runner libraries, and a bundle has to bring along.

// LLVM rounds to bf16 through these two, which libgcc has only since version 13.
llvm.func @__truncsfbf2(%x: f32) -> bf16 {
  %one = llvm.mlir.constant(1 : i32) : i32
  %sixteen = llvm.mlir.constant(16 : i32) : i32
  %almost_half = llvm.mlir.constant(0x7FFF : i32) : i32
  %quiet = llvm.mlir.constant(0x400000 : i32) : i32
  %bits = llvm.bitcast %x : f32 to i32
  %upper = llvm.lshr %bits, %sixteen : i32
  %is_odd = llvm.and %upper, %one : i32
  %bias = llvm.add %almost_half, %is_odd : i32
  %nearest = llvm.add %bits, %bias : i32
  %nan = llvm.or %bits, %quiet : i32
  %is_nan = llvm.fcmp "uno" %x, %x : f32
  %rounded = llvm.select %is_nan, %nan, %nearest : i1, i32
  %shifted = llvm.lshr %rounded, %sixteen : i32
  %short = llvm.trunc %shifted : i32 to i16
  %result = llvm.bitcast %short : i16 to bf16
  llvm.return %result : bf16
}

// Through f32, as MLIR's does, so that a bundle and the JIT agree.
llvm.func @__truncdfbf2(%x: f64) -> bf16 {
  %single = llvm.fptrunc %x : f64 to f32
  %result = llvm.call @__truncsfbf2(%single) : (f32) -> bf16
  llvm.return %result : bf16
}

// Its memrefs are unranked: a rank, and a pointer to a descriptor.
llvm.func @memrefCopy(%bytes: i64, %source: !llvm.ptr, %target: !llvm.ptr) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %rank = llvm.load %source : !llvm.ptr -> i64
  %source_field = llvm.getelementptr %source[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %target_field = llvm.getelementptr %target[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %from = llvm.load %source_field : !llvm.ptr -> !llvm.ptr
  %to = llvm.load %target_field : !llvm.ptr -> !llvm.ptr
  llvm.call @loom_copy_from_dimension(%bytes, %rank, %from, %to, %zero, %zero, %zero)
      : (i64, i64, !llvm.ptr, !llvm.ptr, i64, i64, i64) -> ()
  llvm.return
}

// Two pointers and an offset, then the sizes and as many strides.
!descriptor = !llvm.struct<(ptr, ptr, i64, array<0 x i64>)>

// %read and %write count elements from each view's first.
llvm.func internal @loom_copy_from_dimension(
    %bytes: i64, %rank: i64, %from: !llvm.ptr, %to: !llvm.ptr, %at: i64, %read: i64, %write: i64) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %is_element = llvm.icmp "eq" %at, %rank : i64
  llvm.cond_br %is_element, ^element, ^dimension
^element:
  %source = llvm.call @loom_element(%bytes, %from, %read) : (i64, !llvm.ptr, i64) -> !llvm.ptr
  %target = llvm.call @loom_element(%bytes, %to, %write) : (i64, !llvm.ptr, i64) -> !llvm.ptr
  "llvm.intr.memmove"(%target, %source, %bytes) <{isVolatile = false}>
      : (!llvm.ptr, !llvm.ptr, i64) -> ()
  llvm.return
^dimension:
  %inner = llvm.add %at, %one : i64
  %stride_at = llvm.add %rank, %at : i64
  %0 = llvm.getelementptr %from[0, 3, %at] : (!llvm.ptr, i64) -> !llvm.ptr, !descriptor
  %1 = llvm.getelementptr %from[0, 3, %stride_at] : (!llvm.ptr, i64) -> !llvm.ptr, !descriptor
  %2 = llvm.getelementptr %to[0, 3, %stride_at] : (!llvm.ptr, i64) -> !llvm.ptr, !descriptor
  %size = llvm.load %0 : !llvm.ptr -> i64
  %read_stride = llvm.load %1 : !llvm.ptr -> i64
  %write_stride = llvm.load %2 : !llvm.ptr -> i64
  llvm.br ^test(%zero, %read, %write : i64, i64, i64)
^test(%count: i64, %reading: i64, %writing: i64):
  %goes_on = llvm.icmp "slt" %count, %size : i64
  llvm.cond_br %goes_on, ^step, ^done
^step:
  llvm.call @loom_copy_from_dimension(%bytes, %rank, %from, %to, %inner, %reading, %writing)
      : (i64, i64, !llvm.ptr, !llvm.ptr, i64, i64, i64) -> ()
  %next = llvm.add %count, %one : i64
  %next_read = llvm.add %reading, %read_stride : i64
  %next_write = llvm.add %writing, %write_stride : i64
  llvm.br ^test(%next, %next_read, %next_write : i64, i64, i64)
^done:
  llvm.return
}

llvm.func internal @loom_element(%bytes: i64, %view: !llvm.ptr, %number: i64) -> !llvm.ptr {
  %0 = llvm.getelementptr %view[0, 1] : (!llvm.ptr) -> !llvm.ptr, !descriptor
  %1 = llvm.getelementptr %view[0, 2] : (!llvm.ptr) -> !llvm.ptr, !descriptor
  %base = llvm.load %0 : !llvm.ptr -> !llvm.ptr
  %offset = llvm.load %1 : !llvm.ptr -> i64
  %elements = llvm.add %offset, %number : i64
  %distance = llvm.mul %elements, %bytes : i64
  %address = llvm.getelementptr %base[%distance] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  llvm.return %address : !llvm.ptr
}
