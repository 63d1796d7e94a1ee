// RUN: passloom-opt %s --loom-lower | %execute | %check-output

#CSR = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed), posWidth = 8, crdWidth = 8}>
#DCSC = #sparse_tensor.encoding<{map = (i, j) -> (j : compressed, i : compressed)}>
#COO = #sparse_tensor.encoding<{map = (i, j) -> (i : compressed(nonunique), j : singleton)}>
#Loose = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : loose_compressed)}>
#BSR = #sparse_tensor.encoding<{map = (i, j) ->
    (i floordiv 2 : dense, j floordiv 2 : compressed, i mod 2 : dense, j mod 2 : dense)}>
#Vector = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0.0 : f32
  %listed = arith.constant sparse<[[0, 3], [1, 0], [1, 1]], [1.5, 2.0, -3.0]> : tensor<2x4xf32>
  %csr = sparse_tensor.convert %listed : tensor<2x4xf32> to tensor<2x4xf32, #CSR>
  sparse_tensor.print %csr : tensor<2x4xf32, #CSR>
  %coo = sparse_tensor.convert %csr : tensor<2x4xf32, #CSR> to tensor<2x4xi8, #COO>
  sparse_tensor.print %coo : tensor<2x4xi8, #COO>
  %spans = arith.constant dense<[0, 1, 2, 3, 9]> : tensor<5xindex>
  %gapped = arith.constant dense<[3, 9, 1, 9]> : tensor<4xindex>
  %data = arith.constant dense<[1.0, 9.0, 2.0, 9.0]> : tensor<4xf32>
  %loose = sparse_tensor.assemble (%spans, %gapped), %data
      : (tensor<5xindex>, tensor<4xindex>), tensor<4xf32> to tensor<2x4xf32, #Loose>
  sparse_tensor.print %loose : tensor<2x4xf32, #Loose>
  %bsr = sparse_tensor.convert %csr : tensor<2x4xf32, #CSR> to tensor<2x4xf32, #BSR>
  sparse_tensor.print %bsr : tensor<2x4xf32, #BSR>
  %block:4 = sparse_tensor.crd_translate dim_to_lvl [%c1, %c3] as #BSR : index, index, index, index
  vector.print %block#1 : index

  %dcsc = sparse_tensor.convert %csr : tensor<2x4xf32, #CSR> to tensor<2x4xf32, #DCSC>
  sparse_tensor.foreach in %dcsc : tensor<2x4xf32, #DCSC> do {
  ^bb0(%i: index, %j: index, %value: f32):
    vector.print %i : index punctuation <comma>
    vector.print %j : index punctuation <comma>
    vector.print %value : f32
  }
  %twice = sparse_tensor.concatenate %csr, %dcsc {dimension = 0 : index}
      : tensor<2x4xf32, #CSR>, tensor<2x4xf32, #DCSC> to tensor<4x4xf32, #CSR>
  sparse_tensor.print %twice : tensor<4x4xf32, #CSR>

  %columns = sparse_tensor.coordinates %coo {level = 1 : index}
      : tensor<2x4xi8, #COO> to memref<?xindex, strided<[?], offset: ?>>
  %column = memref.load %columns[%c0] : memref<?xindex, strided<[?], offset: ?>>
  vector.print %column : index

  %room = arith.constant dense<9> : tensor<4xi8>
  %more_room = arith.constant dense<8> : tensor<4xi8>
  %value_room = arith.constant dense<9.0> : tensor<4xf32>
  %positions, %coordinates, %values, %lengths:3 = sparse_tensor.disassemble %csr : tensor<2x4xf32, #CSR>
      out_lvls(%room, %more_room : tensor<4xi8>, tensor<4xi8>) out_vals(%value_room : tensor<4xf32>)
      -> (tensor<4xi8>, tensor<4xi8>), tensor<4xf32>, (index, index), i32
  %shown = vector.transfer_read %values[%c0], %zero : tensor<4xf32>, vector<3xf32>
  vector.print %shown : vector<3xf32>
  vector.print %lengths#2 : i32

  %z = complex.constant [1.0 : f32, -2.5 : f32] : complex<f32>
  %empty = tensor.empty() : tensor<4xcomplex<f32>, #Vector>
  %one = tensor.insert %z into %empty[%c1] : tensor<4xcomplex<f32>, #Vector>
  %two = tensor.insert %z into %one[%c3] : tensor<4xcomplex<f32>, #Vector>
  %vector = sparse_tensor.load %two hasInserts : tensor<4xcomplex<f32>, #Vector>
  sparse_tensor.print %vector : tensor<4xcomplex<f32>, #Vector>
  return
}

// CHECK: ---- Sparse Tensor ----
// CHECK: nse = 3
// CHECK: dim = ( 2, 4 )
// CHECK: lvl = ( 2, 4 )
// CHECK: pos[1] : ( 0, 1, 3 )
// CHECK: crd[1] : ( 3, 0, 1 )
// CHECK: values : ( 1.5, 2, -3 )
// CHECK: ----
// CHECK: ---- Sparse Tensor ----
// CHECK: nse = 3
// CHECK: dim = ( 2, 4 )
// CHECK: lvl = ( 2, 4 )
// CHECK: pos[0] : ( 0, 3 )
// CHECK: crd[0] : ( 0, 3, 1, 0, 1, 1 )
// CHECK: values : ( 1, 2, -3 )
// CHECK: ----
// CHECK: ---- Sparse Tensor ----
// CHECK: nse = 3
// CHECK: dim = ( 2, 4 )
// CHECK: lvl = ( 2, 4 )
// CHECK: pos[1] : ( 0, 1, 2, 3 )
// CHECK: crd[1] : ( 3, 9, 1 )
// CHECK: values : ( 1, 9, 2 )
// CHECK: ----
// CHECK: ---- Sparse Tensor ----
// CHECK: nse = 8
// CHECK: dim = ( 2, 4 )
// CHECK: lvl = ( 1, 2, 2, 2 )
// CHECK: pos[1] : ( 0, 2 )
// CHECK: crd[1] : ( 0, 1 )
// CHECK: values : ( 0, 0, 2, -3, 0, 1.5, 0, 0 )
// CHECK: ----
// CHECK: 1
// CHECK: 1, 0, 2
// CHECK: 1, 1, -3
// CHECK: 0, 3, 1.5
// CHECK: ---- Sparse Tensor ----
// CHECK: nse = 6
// CHECK: dim = ( 4, 4 )
// CHECK: lvl = ( 4, 4 )
// CHECK: pos[1] : ( 0, 1, 3, 4, 6 )
// CHECK: crd[1] : ( 3, 0, 1, 3, 0, 1 )
// CHECK: values : ( 1.5, 2, -3, 1.5, 2, -3 )
// CHECK: ----
// CHECK: 3
// CHECK: ( 1.5, 2, -3 )
// CHECK: 3
// CHECK: ---- Sparse Tensor ----
// CHECK: nse = 2
// CHECK: dim = ( 4 )
// CHECK: lvl = ( 4 )
// CHECK: pos[0] : ( 0, 2 )
// CHECK: crd[0] : ( 1, 3 )
// CHECK: values : ( ( 1, -2.5 ), ( 1, -2.5 ) )
// CHECK: ----
