// RUN: passloom-opt %s --loom-lower 2>/dev/null | %execute | %check-output

!A = tensor<2x2xf64, #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>>
!v = tensor<2xf64>

func.func @show(%v: !v) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0.0 : f64
  %all = vector.transfer_read %v[%c0], %pad : !v, vector<2xf64>
  vector.print %all : vector<2xf64>
  return
}

func.func @main() {
  %dense = arith.constant dense<[[3.0, 1.0], [0.0, 5.0]]> : tensor<2x2xf64>
  %A = sparse_tensor.convert %dense : tensor<2x2xf64> to !A
  %zeros = arith.constant dense<0.0> : !v
  %one = arith.constant 1.0 : f64

  // Doubling in place must not reach the tensor that the product reads: 2 + A 1.
  // CHECK: ( 6, 7 )
  %m = memref.alloc() : memref<2xf64>
  linalg.fill ins(%one : f64) outs(%m : memref<2xf64>)
  %ones = bufferization.to_tensor %m restrict writable : memref<2xf64> to !v
  %twos = linalg.add ins(%ones, %ones : !v, !v) outs(%ones : !v) -> !v
  %y = linalg.matvec ins(%A, %ones : !A, !v) outs(%twos : !v) -> !v
  call @show(%y) : (!v) -> ()

  // Two sparse results that start from one empty tensor do not share it.
  // CHECK: ( 8, 10 )
  // CHECK: ( 10, 25 )
  %empty = tensor.empty() : !A
  %sum = linalg.add ins(%A, %A : !A, !A) outs(%empty : !A) -> !A
  %square = linalg.mul ins(%A, %A : !A, !A) outs(%empty : !A) -> !A
  %s = linalg.matvec ins(%sum, %ones : !A, !v) outs(%zeros : !v) -> !v
  %q = linalg.matvec ins(%square, %ones : !A, !v) outs(%zeros : !v) -> !v
  call @show(%s) : (!v) -> ()
  call @show(%q) : (!v) -> ()

  // A custom reduction into an empty tensor starts from its identity.
  // CHECK: ( 3, 5 )
  %blank = tensor.empty() : !v
  %products = linalg.reduce ins(%A : !A) outs(%blank : !v) dimensions = [1] (%a: f64, %p: f64) {
    %r = sparse_tensor.reduce %p, %a, %one : f64 {
    ^bb0(%left: f64, %right: f64):
      %t = arith.mulf %left, %right : f64
      sparse_tensor.yield %t : f64
    }
    linalg.yield %r : f64
  }
  call @show(%products) : (!v) -> ()
  return
}
