// RUN: passloom-opt %s --loom-lower | %execute | %check-output

// Native code and the interpreter must both print the CHECK lines of the files in this folder.

func.func private @factorial(%n: i64) -> i64 {
  %one = arith.constant 1 : i64
  %done = arith.cmpi sle, %n, %one : i64
  cf.cond_br %done, ^exit(%one : i64), ^recurse
^recurse:
  %less = arith.subi %n, %one : i64
  %rest = func.call @factorial(%less) : (i64) -> i64
  %product = arith.muli %n, %rest : i64
  cf.br ^exit(%product : i64)
^exit(%result: i64):
  return %result : i64
}

func.func private @switches(%n: i32) {
  %ten = arith.constant 10 : i32
  cf.switch %n : i32, [default: ^show(%n : i32), -1: ^show(%ten : i32), 4: ^indexed]
^show(%value: i32):
  vector.print %value : i32
  return
^indexed:
  %index = arith.index_cast %n : i32 to index
  scf.index_switch %index
  case 2 { vector.print str "two\n"
           scf.yield }
  case 4 { vector.print str "four\n"
           scf.yield }
  default { scf.yield }
  return
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c7 = arith.constant 7 : index
  %five = arith.constant 5 : i64
  %function = func.constant @factorial : (i64) -> i64
  %factorial = func.call_indirect %function(%five) : (i64) -> i64
  vector.print %factorial : i64

  %minus = arith.constant -1 : i32
  %three = arith.constant 3 : i32
  %four = arith.constant 4 : i32
  func.call @switches(%minus) : (i32) -> ()
  func.call @switches(%three) : (i32) -> ()
  func.call @switches(%four) : (i32) -> ()

  %from = arith.constant 120 : i8
  %to = arith.constant 135 : i8
  %by = arith.constant 6 : i8
  scf.for unsigned %i = %from to %to step %by : i8 {
    vector.print %i : i8
  }

  %sum = scf.parallel (%i, %j) = (%c0, %c1) to (%c3, %c7) step (%c1, %c3) init (%c7) -> index {
    %term = arith.muli %i, %j : index
    scf.reduce(%term : index) {
    ^bb0(%a: index, %b: index):
      %both = arith.addi %a, %b : index
      scf.reduce.return %both : index
    }
  }
  vector.print %sum : index

  %zeros = arith.constant dense<0> : tensor<4xindex>
  %squares = scf.forall (%i) = (1) to (4) step (2) shared_outs(%out = %zeros) -> tensor<4xindex> {
    %square = arith.muli %i, %i : index
    %one = tensor.from_elements %square : tensor<1xindex>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %one into %out[%i] [1] [1] : tensor<1xindex> into tensor<4xindex>
    }
  }
  %shown = vector.transfer_read %squares[%c0], %c0 : tensor<4xindex>, vector<4xindex>
  vector.print %shown : vector<4xindex>

  %buffer = memref.alloca() : memref<8xi64>
  affine.for %i = max affine_map<() -> (-4, -3)>() to min affine_map<()[n] -> (n, 4)>()[%c7] step 3 {
    %rounded = affine.apply affine_map<(i) -> ((i floordiv 2) * 100 + (i ceildiv 2) * 10 + i mod 2)>(%i)
    %signed = arith.index_cast %rounded : index to i64
    affine.store %signed, %buffer[%i + 3] : memref<8xi64>
    affine.if affine_set<(i) : (i mod 2 - 1 == 0, 9 - i >= 0)>(%i) {
      %loaded = affine.load %buffer[%i + 3] : memref<8xi64>
      vector.print %loaded : i64
    }
  }
  %product = affine.parallel (%i, %j) = (1, 2) to (3, min(9, 4))
      reduce ("muli") -> i64 {
    %sum_ij = index.add %i, %j
    %plain = index.castu %sum_ij : index to i64
    affine.yield %plain : i64
  }
  vector.print %product : i64
  %row, %column = affine.delinearize_index %sum into (4) : index, index
  %swapped = affine.linearize_index [%column, %row] by (10) : index
  vector.print %swapped : index
  %below = index.cmp ult(%row, %column)
  vector.print %below : i1
  return
}

// CHECK: 120
// CHECK: 10
// CHECK: 3
// CHECK: four
// CHECK: 120
// CHECK: 126
// CHECK: -124
// CHECK: 22
// CHECK: ( 0, 1, 0, 9 )
// CHECK: -209
// CHECK: 121
// CHECK: 240
// CHECK: 25
// CHECK: 0
