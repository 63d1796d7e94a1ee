// RUN: passloom-opt %s --loom-lower | %execute | %check-output

memref.global "private" @table : memref<2x3x2xi32> =
    dense<[[[0, 1], [2, 3], [4, 5]], [[6, 7], [8, 9], [10, 11]]]>

!view = memref<?x?xi32, strided<[?, ?], offset: ?>>

func.func private @show(%view: !view) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant -1 : i32
  %corner = vector.transfer_read %view[%c0, %c0], %pad : !view, vector<3x3xi32>
  vector.print %corner : vector<3x3xi32>
  return
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %twenty = arith.constant 20 : i32
  %table = memref.get_global @table : memref<2x3x2xi32>

  %plane = memref.subview %table[0, 0, 1] [2, 2, 1] [1, 2, 1]
      : memref<2x3x2xi32> to memref<2x2xi32, strided<[6, 4], offset: 1>>
  %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %plane
      : memref<2x2xi32, strided<[6, 4], offset: 1>> -> memref<i32>, index, index, index, index, index
  vector.print %strides#1 : index
  %any = memref.cast %plane : memref<2x2xi32, strided<[6, 4], offset: 1>> to !view
  %flipped = memref.transpose %any (i, j) -> (j, i) : !view to !view
  func.call @show(%flipped) : (!view) -> ()

  // Views share their buffer.
  %old = memref.atomic_rmw maxs %twenty, %flipped[%c0, %c1] : (i32, !view) -> i32
  vector.print %old : i32
  %rows = memref.collapse_shape %table [[0, 1], [2]] : memref<2x3x2xi32> into memref<6x2xi32>
  %flat = memref.collapse_shape %rows [[0, 1]] : memref<6x2xi32> into memref<12xi32>
  %wide = memref.expand_shape %flat [[0, 1]] output_shape [2, 6] : memref<12xi32> into memref<2x6xi32>
  %any_wide = memref.cast %wide : memref<2x6xi32> to !view
  func.call @show(%any_wide) : (!view) -> ()
  %skewed = memref.reinterpret_cast %base to offset: [%c4], sizes: [%c4, %c4], strides: [%c1, %c1]
      : memref<i32> to !view
  func.call @show(%skewed) : (!view) -> ()

  %copy = memref.alloc() : memref<12xi32>
  memref.copy %flat, %copy : memref<12xi32> to memref<12xi32>
  memref.store %twenty, %flat[%c1] : memref<12xi32>
  %longer = memref.realloc %copy : memref<12xi32> to memref<16xi32>
  %pair = vector.load %longer[%c0] : memref<16xi32>, vector<2xi32>
  vector.print %pair : vector<2xi32>
  return
}


// CHECK: 4
// CHECK: ( ( 1, 7, -1 ), ( 5, 11, -1 ), ( -1, -1, -1 ) )
// CHECK: 7
// CHECK: ( ( 0, 1, 2 ), ( 6, 20, 8 ), ( -1, -1, -1 ) )
// CHECK: ( ( 4, 5, 6 ), ( 5, 6, 20 ), ( 6, 20, 8 ) )
// CHECK: ( 0, 1 )
