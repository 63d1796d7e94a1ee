// The `loom` dialect, version 1. Stock MLIR reads it: mlir-opt --irdl-file=loom.irdl.mlir
irdl.dialect @loom {
  // The library's state.
  irdl.type @env {
  }

  irdl.type @dnvec {
    %0 = irdl.any
    irdl.parameters(element: %0)
  }

  // Row-major, with no gaps between the rows.
  irdl.type @dnmat {
    %0 = irdl.any
    irdl.parameters(element: %0)
  }

  // A value that may hold matrices of several formats has the format "any".
  irdl.type @spmat {
    %0 = irdl.any
    %1 = irdl.is "csr"
    %2 = irdl.is "csc"
    %3 = irdl.is "coo"
    %4 = irdl.is "any"
    %5 = irdl.any_of(%1, %2, %3, %4)
    irdl.parameters(element: %0, format: %5)
  }

  // The encoding of a sparse tensor with a level that upstream's cannot spell.
  irdl.attribute @format {
    %0 = irdl.any
    irdl.parameters(fields: %0)
  }

  irdl.operation @create_env {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.parametric @loom::@env<>
    %2 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0)
    irdl.results(env: %1, token: optional %2)
  }

  irdl.operation @create_dnvec {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.base "!builtin.memref"
    %2 = irdl.is index
    %3 = irdl.any
    %4 = irdl.parametric @loom::@dnvec<%3>
    %5 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, values: %1, size: %2)
    irdl.results(vector: %4, token: optional %5)
  }

  irdl.operation @create_dnmat {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.base "!builtin.memref"
    %2 = irdl.is index
    %3 = irdl.is index
    %4 = irdl.any
    %5 = irdl.parametric @loom::@dnmat<%4>
    %6 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, values: %1, rows: %2, columns: %3)
    irdl.results(matrix: %5, token: optional %6)
  }

  irdl.operation @create_csr {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.is index
    %2 = irdl.is index
    %3 = irdl.is index
    %4 = irdl.base "!builtin.memref"
    %5 = irdl.base "!builtin.memref"
    %6 = irdl.base "!builtin.memref"
    %7 = irdl.any
    %8 = irdl.is "csr"
    %9 = irdl.is "any"
    %10 = irdl.any_of(%8, %9)
    %11 = irdl.parametric @loom::@spmat<%7, %10>
    %12 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, rows: %1, columns: %2, entries: %3, positions: %4, coordinates: %5, values: %6)
    irdl.results(matrix: %11, token: optional %12)
  }

  irdl.operation @create_csc {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.is index
    %2 = irdl.is index
    %3 = irdl.is index
    %4 = irdl.base "!builtin.memref"
    %5 = irdl.base "!builtin.memref"
    %6 = irdl.base "!builtin.memref"
    %7 = irdl.any
    %8 = irdl.is "csc"
    %9 = irdl.is "any"
    %10 = irdl.any_of(%8, %9)
    %11 = irdl.parametric @loom::@spmat<%7, %10>
    %12 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, rows: %1, columns: %2, entries: %3, positions: %4, coordinates: %5, values: %6)
    irdl.results(matrix: %11, token: optional %12)
  }

  irdl.operation @create_coo {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.is index
    %2 = irdl.is index
    %3 = irdl.is index
    %4 = irdl.base "!builtin.memref"
    %5 = irdl.base "!builtin.memref"
    %6 = irdl.base "!builtin.memref"
    %7 = irdl.any
    %8 = irdl.is "coo"
    %9 = irdl.is "any"
    %10 = irdl.any_of(%8, %9)
    %11 = irdl.parametric @loom::@spmat<%7, %10>
    %12 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, rows: %1, columns: %2, entries: %3, row_coordinates: %4, column_coordinates: %5, values: %6)
    irdl.results(matrix: %11, token: optional %12)
  }

  irdl.operation @destroy_env {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.parametric @loom::@env<>
    %2 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, env: %1)
    irdl.results(token: optional %2)
  }

  irdl.operation @destroy_dnvec {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.any
    %2 = irdl.parametric @loom::@dnvec<%1>
    %3 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, vector: %2)
    irdl.results(token: optional %3)
  }

  irdl.operation @destroy_dnmat {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.any
    %2 = irdl.parametric @loom::@dnmat<%1>
    %3 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, matrix: %2)
    irdl.results(token: optional %3)
  }

  irdl.operation @destroy_spmat {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.any
    %2 = irdl.any
    %3 = irdl.parametric @loom::@spmat<%1, %2>
    %4 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, matrix: %3)
    irdl.results(token: optional %4)
  }

  irdl.operation @spmat_size {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.any
    %2 = irdl.any
    %3 = irdl.parametric @loom::@spmat<%1, %2>
    %4 = irdl.is index
    %5 = irdl.is index
    %6 = irdl.is index
    %7 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, matrix: %3)
    irdl.results(rows: %4, columns: %5, entries: %6, token: optional %7)
  }

  // Points the matrix at other buffers.
  irdl.operation @set_csr_buffers {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.any
    %2 = irdl.is "csr"
    %3 = irdl.is "any"
    %4 = irdl.any_of(%2, %3)
    %5 = irdl.parametric @loom::@spmat<%1, %4>
    %6 = irdl.base "!builtin.memref"
    %7 = irdl.base "!builtin.memref"
    %8 = irdl.base "!builtin.memref"
    %9 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, matrix: %5, positions: %6, coordinates: %7, values: %8)
    irdl.results(token: optional %9)
  }

  // The bytes of workspace that spmv needs for these operands.
  irdl.operation @spmv_buffer_size {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.parametric @loom::@env<>
    %2 = irdl.any
    %3 = irdl.any
    %4 = irdl.parametric @loom::@spmat<%2, %3>
    %5 = irdl.parametric @loom::@dnvec<%2>
    %6 = irdl.parametric @loom::@dnvec<%2>
    %7 = irdl.is index
    %8 = irdl.is !gpu.async.token
    %9 = irdl.is "none"
    %10 = irdl.is "transpose"
    %11 = irdl.is "conjugate"
    %12 = irdl.any_of(%9, %10, %11)
    irdl.operands(dependencies: variadic %0, env: %1, alpha: %2, a: %4, x: %5, beta: %2, y: %6)
    irdl.results(bytes: %7, token: optional %8)
    irdl.attributes {"transpose_a" = %12}
  }

  // y = alpha op(a) x + beta y
  irdl.operation @spmv {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.parametric @loom::@env<>
    %2 = irdl.any
    %3 = irdl.any
    %4 = irdl.parametric @loom::@spmat<%2, %3>
    %5 = irdl.parametric @loom::@dnvec<%2>
    %6 = irdl.parametric @loom::@dnvec<%2>
    %7 = irdl.base "!builtin.memref"
    %8 = irdl.is !gpu.async.token
    %9 = irdl.is "none"
    %10 = irdl.is "transpose"
    %11 = irdl.is "conjugate"
    %12 = irdl.any_of(%9, %10, %11)
    irdl.operands(dependencies: variadic %0, env: %1, alpha: %2, a: %4, x: %5, beta: %2, y: %6, workspace: %7)
    irdl.results(token: optional %8)
    irdl.attributes {"transpose_a" = %12}
  }

  irdl.operation @spmm_buffer_size {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.parametric @loom::@env<>
    %2 = irdl.any
    %3 = irdl.any
    %4 = irdl.parametric @loom::@spmat<%2, %3>
    %5 = irdl.parametric @loom::@dnmat<%2>
    %6 = irdl.parametric @loom::@dnmat<%2>
    %7 = irdl.is index
    %8 = irdl.is !gpu.async.token
    %9 = irdl.is "none"
    %10 = irdl.is "transpose"
    %11 = irdl.is "conjugate"
    %12 = irdl.any_of(%9, %10, %11)
    %13 = irdl.is "none"
    %14 = irdl.is "transpose"
    %15 = irdl.is "conjugate"
    %16 = irdl.any_of(%13, %14, %15)
    irdl.operands(dependencies: variadic %0, env: %1, alpha: %2, a: %4, b: %5, beta: %2, c: %6)
    irdl.results(bytes: %7, token: optional %8)
    irdl.attributes {"transpose_a" = %12, "transpose_b" = %16}
  }

  // c = alpha op(a) op(b) + beta c
  irdl.operation @spmm {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.parametric @loom::@env<>
    %2 = irdl.any
    %3 = irdl.any
    %4 = irdl.parametric @loom::@spmat<%2, %3>
    %5 = irdl.parametric @loom::@dnmat<%2>
    %6 = irdl.parametric @loom::@dnmat<%2>
    %7 = irdl.base "!builtin.memref"
    %8 = irdl.is !gpu.async.token
    %9 = irdl.is "none"
    %10 = irdl.is "transpose"
    %11 = irdl.is "conjugate"
    %12 = irdl.any_of(%9, %10, %11)
    %13 = irdl.is "none"
    %14 = irdl.is "transpose"
    %15 = irdl.is "conjugate"
    %16 = irdl.any_of(%13, %14, %15)
    irdl.operands(dependencies: variadic %0, env: %1, alpha: %2, a: %4, b: %5, beta: %2, c: %6, workspace: %7)
    irdl.results(token: optional %8)
    irdl.attributes {"transpose_a" = %12, "transpose_b" = %16}
  }

  irdl.operation @sddmm_buffer_size {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.parametric @loom::@env<>
    %2 = irdl.any
    %3 = irdl.parametric @loom::@dnmat<%2>
    %4 = irdl.parametric @loom::@dnmat<%2>
    %5 = irdl.any
    %6 = irdl.parametric @loom::@spmat<%2, %5>
    %7 = irdl.is index
    %8 = irdl.is !gpu.async.token
    %9 = irdl.is "none"
    %10 = irdl.is "transpose"
    %11 = irdl.is "conjugate"
    %12 = irdl.any_of(%9, %10, %11)
    %13 = irdl.is "none"
    %14 = irdl.is "transpose"
    %15 = irdl.is "conjugate"
    %16 = irdl.any_of(%13, %14, %15)
    irdl.operands(dependencies: variadic %0, env: %1, alpha: %2, a: %3, b: %4, beta: %2, c: %6)
    irdl.results(bytes: %7, token: optional %8)
    irdl.attributes {"transpose_a" = %12, "transpose_b" = %16}
  }

  // c = alpha op(a) op(b) + beta c, at the stored entries of c only.
  irdl.operation @sddmm {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.parametric @loom::@env<>
    %2 = irdl.any
    %3 = irdl.parametric @loom::@dnmat<%2>
    %4 = irdl.parametric @loom::@dnmat<%2>
    %5 = irdl.any
    %6 = irdl.parametric @loom::@spmat<%2, %5>
    %7 = irdl.base "!builtin.memref"
    %8 = irdl.is !gpu.async.token
    %9 = irdl.is "none"
    %10 = irdl.is "transpose"
    %11 = irdl.is "conjugate"
    %12 = irdl.any_of(%9, %10, %11)
    %13 = irdl.is "none"
    %14 = irdl.is "transpose"
    %15 = irdl.is "conjugate"
    %16 = irdl.any_of(%13, %14, %15)
    irdl.operands(dependencies: variadic %0, env: %1, alpha: %2, a: %3, b: %4, beta: %2, c: %6, workspace: %7)
    irdl.results(token: optional %8)
    irdl.attributes {"transpose_a" = %12, "transpose_b" = %16}
  }

  // Holds alpha op(a) op(b) + beta c for spgemm_copy. spmat_size of c then counts its entries.
  irdl.operation @spgemm {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.parametric @loom::@env<>
    %2 = irdl.any
    %3 = irdl.any
    %4 = irdl.parametric @loom::@spmat<%2, %3>
    %5 = irdl.any
    %6 = irdl.parametric @loom::@spmat<%2, %5>
    %7 = irdl.is "csr"
    %8 = irdl.is "any"
    %9 = irdl.any_of(%7, %8)
    %10 = irdl.parametric @loom::@spmat<%2, %9>
    %11 = irdl.is !gpu.async.token
    %12 = irdl.is "none"
    %13 = irdl.is "transpose"
    %14 = irdl.is "conjugate"
    %15 = irdl.any_of(%12, %13, %14)
    %16 = irdl.is "none"
    %17 = irdl.is "transpose"
    %18 = irdl.is "conjugate"
    %19 = irdl.any_of(%16, %17, %18)
    irdl.operands(dependencies: variadic %0, env: %1, alpha: %2, a: %4, b: %6, beta: %2, c: %10)
    irdl.results(token: optional %11)
    irdl.attributes {"transpose_a" = %15, "transpose_b" = %19}
  }

  // Writes what the last spgemm on c computed into the buffers of c.
  irdl.operation @spgemm_copy {
    %0 = irdl.is !gpu.async.token
    %1 = irdl.parametric @loom::@env<>
    %2 = irdl.any
    %3 = irdl.is "csr"
    %4 = irdl.is "any"
    %5 = irdl.any_of(%3, %4)
    %6 = irdl.parametric @loom::@spmat<%2, %5>
    %7 = irdl.is !gpu.async.token
    irdl.operands(dependencies: variadic %0, env: %1, c: %6)
    irdl.results(token: optional %7)
  }

  // Where the entry of a sparse iterator is stored in its level.
  irdl.operation @position {
    %0 = irdl.any
    %1 = irdl.is index
    irdl.operands(iterator: %0)
    irdl.results(position: %1)
  }

  // The part of an iteration space whose first coordinate lies from start to before stop.
  irdl.operation @window {
    %0 = irdl.any
    %1 = irdl.is index
    %2 = irdl.is index
    irdl.operands(space: %0, start: %1, stop: %2)
    irdl.results(part: %0)
  }

  // A bound on the coordinates in the first level of an iteration space, in constant time.
  irdl.operation @slot_count {
    %0 = irdl.any
    %1 = irdl.is index
    irdl.operands(space: %0)
    irdl.results(count: %1)
  }

  // A tensor in a #loom.format, as one of upstream's with the same entries. Loops can read it.
  irdl.operation @view {
    %0 = irdl.base "!builtin.tensor"
    %1 = irdl.base "!builtin.tensor"
    irdl.operands(tensor: %0)
    irdl.results(view: %1)
  }

  // Applies its region to each element of some tiles of one type.
  irdl.operation @tile_map {
    %0 = irdl.base "!gpu.mma_matrix"
    %1 = irdl.base "!gpu.mma_matrix"
    %2 = irdl.region
    irdl.operands(tiles: variadic %0)
    irdl.results(result: %1)
    irdl.regions(body: %2)
  }
}
