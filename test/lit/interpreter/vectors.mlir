// RUN: passloom-opt %s --loom-lower | %execute | %check-output

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %pad = arith.constant -1.0 : f32
  %a = arith.constant dense<[0.5, 1.0e-7, 1234567.0, 0x7F800000]> : vector<4xf32>
  vector.print %a : vector<4xf32>
  %steps = vector.step : vector<4xindex>
  %offsets = arith.index_cast %steps : vector<4xindex> to vector<4xi32>
  %b = arith.sitofp %offsets : vector<4xi32> to vector<4xf32>
  %both = vector.interleave %b, %a : vector<4xf32> -> vector<8xf32>
  %even, %odd = vector.deinterleave %both : vector<8xf32> -> vector<4xf32>
  %shuffled = vector.shuffle %even, %odd [3, 4, 1, 1] : vector<4xf32>, vector<4xf32>
  %fused = vector.fma %shuffled, %b, %b : vector<4xf32>
  vector.print %fused : vector<4xf32>
  %sum = vector.reduction <add>, %fused, %pad : vector<4xf32> into f32
  %inserted = vector.insert %sum, %b[%c1] : f32 into vector<4xf32>
  %square = vector.shape_cast %inserted : vector<4xf32> to vector<2x2xf32>
  %turned = vector.transpose %square, [1, 0] : vector<2x2xf32> to vector<2x2xf32>
  %row = vector.extract %turned[1] : vector<2xf32> from vector<2x2xf32>
  %rows = vector.broadcast %row : vector<2xf32> to vector<3x2xf32>
  vector.print %rows : vector<3x2xf32>
  %middle = vector.extract_strided_slice %inserted {offsets = [1], sizes = [2], strides = [1]}
      : vector<4xf32> to vector<2xf32>
  %pasted = vector.insert_strided_slice %middle, %b {offsets = [2], strides = [1]}
      : vector<2xf32> into vector<4xf32>
  vector.print %pasted : vector<4xf32>

  %buffer = memref.alloca() : memref<4xf32>
  vector.store %fused, %buffer[%c0] : memref<4xf32>, vector<4xf32>
  %mask = vector.create_mask %c3 : vector<4xi1>
  vector.print %mask : vector<4xi1>
  %loaded = vector.maskedload %buffer[%c1], %mask, %a : memref<4xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.print %loaded : vector<4xf32>
  vector.maskedstore %buffer[%c1], %mask, %b : memref<4xf32>, vector<4xi1>, vector<4xf32>
  %backwards = arith.constant dense<[2, 1, 0, 99]> : vector<4xi32>
  %gathered = vector.gather %buffer[%c1] [%backwards], %mask, %a
      : memref<4xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.print %gathered : vector<4xf32>
  vector.scatter %buffer[%c0] [%backwards], %mask, %fused
      : memref<4xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  vector.transfer_write %a, %buffer[%c3] : vector<4xf32>, memref<4xf32>
  %tail = vector.transfer_read %buffer[%c1], %pad : memref<4xf32>, vector<4xf32>
  vector.print %tail : vector<4xf32>

  %matrix = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %columns = vector.transfer_read %matrix[%c0, %c1], %pad
      {permutation_map = affine_map<(i, j) -> (j, i)>} : tensor<2x3xf32>, vector<3x2xf32>
  vector.print %columns : vector<3x2xf32>

  %minus = arith.constant -1 : index
  %half = arith.constant 0.1 : f16
  vector.print %minus : index
  vector.print %half : f16
  return
}

// CHECK: ( 0.5, 1e-07, 1.23457e+06, inf )
// CHECK: ( 0, 1.5, 4, 6 )
// CHECK: ( ( 10.5, 3 ), ( 10.5, 3 ), ( 10.5, 3 ) )
// CHECK: ( 0, 1, 10.5, 2 )
// CHECK: ( 1, 1, 1, 0 )
// CHECK: ( 1.5, 4, 6, inf )
// CHECK: ( 2, 1, 0, inf )
// CHECK: ( 1.5, 0, 0.5, -1 )
// CHECK: ( ( 2, 5 ), ( 3, 6 ), ( -1, -1 ) )
// CHECK: 18446744073709551615
// CHECK: 0.0999756
