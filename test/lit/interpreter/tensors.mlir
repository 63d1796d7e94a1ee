// RUN: passloom-opt %s --loom-lower | %execute | %check-output

func.func private @show(%t: tensor<?x?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %t, %c0 : tensor<?x?xi32>
  %columns = tensor.dim %t, %c1 : tensor<?x?xi32>
  scf.for %i = %c0 to %rows step %c1 {
    vector.print punctuation <open>
    scf.for %j = %c0 to %columns step %c1 {
      %element = tensor.extract %t[%i, %j] : tensor<?x?xi32>
      vector.print %element : i32 punctuation <comma>
    }
    vector.print punctuation <close>
  }
  vector.print
  return
}

func.func @main() {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %nine = arith.constant 9 : i32
  %a = tensor.generate %c2, %c3 {
  ^bb0(%i: index, %j: index):
    %place = affine.apply affine_map<(i, j) -> (i * 3 + j)>(%i, %j)
    %element = arith.index_cast %place : index to i32
    tensor.yield %element : i32
  } : tensor<?x?xi32>
  %changed = tensor.insert %nine into %a[%c1, %c1] : tensor<?x?xi32>
  func.call @show(%a) : (tensor<?x?xi32>) -> ()
  func.call @show(%changed) : (tensor<?x?xi32>) -> ()

  %strided = tensor.extract_slice %a[0, 0] [%c2, %c2] [1, %c2] : tensor<?x?xi32> to tensor<?x?xi32>
  func.call @show(%strided) : (tensor<?x?xi32>) -> ()
  %column = tensor.extract_slice %a[0, 2] [2, 1] [1, 1] : tensor<?x?xi32> to tensor<2xi32>
  %pasted = tensor.insert_slice %column into %a[0, 0] [1, 2] [1, 1] : tensor<2xi32> into tensor<?x?xi32>
  func.call @show(%pasted) : (tensor<?x?xi32>) -> ()

  %flat = tensor.collapse_shape %a [[0, 1]] : tensor<?x?xi32> into tensor<?xi32>
  %tall = tensor.expand_shape %flat [[0, 1]] output_shape [%c3, %c2] : tensor<?xi32> into tensor<?x?xi32>
  %padded = tensor.pad %tall low[0, %c1] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %nine : i32
  } : tensor<?x?xi32> to tensor<?x?xi32>
  func.call @show(%padded) : (tensor<?x?xi32>) -> ()
  %nines = tensor.splat %nine[%c2, %c1] : tensor<?x?xi32>
  %joined = tensor.concat dim(1) %nines, %a : (tensor<?x?xi32>, tensor<?x?xi32>) -> tensor<?x?xi32>
  func.call @show(%joined) : (tensor<?x?xi32>) -> ()

  %product = linalg.matmul ins(%a, %tall : tensor<?x?xi32>, tensor<?x?xi32>)
      outs(%strided : tensor<?x?xi32>) -> tensor<?x?xi32>
  func.call @show(%product) : (tensor<?x?xi32>) -> ()
  %transposed = linalg.transpose ins(%a : tensor<?x?xi32>) outs(%tall : tensor<?x?xi32>) permutation = [1, 0]
  %mapped = linalg.map { arith.subi } ins(%transposed, %tall : tensor<?x?xi32>, tensor<?x?xi32>)
      outs(%tall : tensor<?x?xi32>)
  func.call @show(%mapped) : (tensor<?x?xi32>) -> ()
  %any = tensor.cast %column : tensor<2xi32> to tensor<?xi32>
  %sums = linalg.reduce { arith.addi } ins(%tall : tensor<?x?xi32>) outs(%any : tensor<?xi32>) dimensions = [0]
  %spread = linalg.broadcast ins(%sums : tensor<?xi32>) outs(%a : tensor<?x?xi32>) dimensions = [1]
  func.call @show(%spread) : (tensor<?x?xi32>) -> ()
  %start = linalg.fill ins(%nine : i32) outs(%strided : tensor<?x?xi32>) -> tensor<?x?xi32>
  %convolved = linalg.conv_2d ins(%padded, %tall : tensor<?x?xi32>, tensor<?x?xi32>)
      outs(%start : tensor<?x?xi32>) -> tensor<?x?xi32>
  func.call @show(%convolved) : (tensor<?x?xi32>) -> ()
  return
}


// CHECK: ( 0, 1, 2,  )( 3, 4, 5,  )
// CHECK: ( 0, 1, 2,  )( 3, 9, 5,  )
// CHECK: ( 0, 2,  )( 3, 5,  )
// CHECK: ( 2, 5, 2,  )( 3, 4, 5,  )
// CHECK: ( 9, 0, 1,  )( 9, 2, 3,  )( 9, 4, 5,  )( 9, 9, 9,  )
// CHECK: ( 9, 0, 1, 2,  )( 9, 3, 4, 5,  )
// CHECK: ( 10, 15,  )( 31, 45,  )
// CHECK: ( 0, 2,  )( -1, 1,  )( -2, 0,  )
// CHECK: ( 8, 8, 8,  )( 14, 14, 14,  )
// CHECK: ( 89, 64,  )( 122, 116,  )
