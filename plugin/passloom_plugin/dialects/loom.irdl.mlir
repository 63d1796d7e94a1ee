// The `loom` dialect, version 1. Stock MLIR reads it: mlir-opt --irdl-file=loom.irdl.mlir
//
// An op with a token result is asynchronous: it starts after its dependencies, and the token
// says when it is done. Without one, it is done before the next op starts.
//
// Using one constraint twice makes two types equal, which is why each buffer has its own.

irdl.dialect @loom {
  irdl.type @env {}

  irdl.type @dnvec {
    %element = irdl.any
    irdl.parameters(element: %element)
  }

  irdl.type @dnmat {
    %element = irdl.any
    irdl.parameters(element: %element)
  }

  // "any" is the format of a value that may hold matrices of several.
  irdl.type @spmat {
    %element = irdl.any
    %csr = irdl.is "csr"
    %csc = irdl.is "csc"
    %coo = irdl.is "coo"
    %any = irdl.is "any"
    %format = irdl.any_of(%csr, %csc, %coo, %any)
    irdl.parameters(element: %element, format: %format)
  }

  irdl.operation @create_env {
    %token = irdl.is !gpu.async.token
    %env = irdl.parametric @loom::@env<>
    irdl.operands(dependencies: variadic %token)
    irdl.results(env: %env, token: optional %token)
  }

  irdl.operation @destroy_env {
    %token = irdl.is !gpu.async.token
    %env = irdl.parametric @loom::@env<>
    irdl.operands(dependencies: variadic %token, env: %env)
    irdl.results(token: optional %token)
  }

  irdl.operation @create_dnvec {
    %token = irdl.is !gpu.async.token
    %buffer_values = irdl.base "!builtin.memref"
    %index = irdl.is index
    %T = irdl.any
    %dnvec = irdl.parametric @loom::@dnvec<%T>
    irdl.operands(dependencies: variadic %token, values: %buffer_values, size: %index)
    irdl.results(vector: %dnvec, token: optional %token)
  }

  irdl.operation @destroy_dnvec {
    %token = irdl.is !gpu.async.token
    %T = irdl.any
    %dnvec = irdl.parametric @loom::@dnvec<%T>
    irdl.operands(dependencies: variadic %token, vector: %dnvec)
    irdl.results(token: optional %token)
  }

  // Row-major, with no gaps between the rows.
  irdl.operation @create_dnmat {
    %token = irdl.is !gpu.async.token
    %buffer_values = irdl.base "!builtin.memref"
    %index = irdl.is index
    %T = irdl.any
    %dnmat = irdl.parametric @loom::@dnmat<%T>
    irdl.operands(
        dependencies: variadic %token, values: %buffer_values, rows: %index, columns: %index)
    irdl.results(matrix: %dnmat, token: optional %token)
  }

  irdl.operation @destroy_dnmat {
    %token = irdl.is !gpu.async.token
    %T = irdl.any
    %dnmat = irdl.parametric @loom::@dnmat<%T>
    irdl.operands(dependencies: variadic %token, matrix: %dnmat)
    irdl.results(token: optional %token)
  }

  irdl.operation @create_csr {
    %token = irdl.is !gpu.async.token
    %index = irdl.is index
    %buffer_positions = irdl.base "!builtin.memref"
    %buffer_coordinates = irdl.base "!builtin.memref"
    %buffer_values = irdl.base "!builtin.memref"
    %T = irdl.any
    %exact = irdl.is "csr"
    %any = irdl.is "any"
    %format = irdl.any_of(%exact, %any)
    %csr = irdl.parametric @loom::@spmat<%T, %format>
    irdl.operands(
        dependencies: variadic %token, rows: %index, columns: %index, entries: %index,
        positions: %buffer_positions, coordinates: %buffer_coordinates, values: %buffer_values)
    irdl.results(matrix: %csr, token: optional %token)
  }

  irdl.operation @create_csc {
    %token = irdl.is !gpu.async.token
    %index = irdl.is index
    %buffer_positions = irdl.base "!builtin.memref"
    %buffer_coordinates = irdl.base "!builtin.memref"
    %buffer_values = irdl.base "!builtin.memref"
    %T = irdl.any
    %exact = irdl.is "csc"
    %any = irdl.is "any"
    %format = irdl.any_of(%exact, %any)
    %csc = irdl.parametric @loom::@spmat<%T, %format>
    irdl.operands(
        dependencies: variadic %token, rows: %index, columns: %index, entries: %index,
        positions: %buffer_positions, coordinates: %buffer_coordinates, values: %buffer_values)
    irdl.results(matrix: %csc, token: optional %token)
  }

  irdl.operation @create_coo {
    %token = irdl.is !gpu.async.token
    %index = irdl.is index
    %buffer_row_coordinates = irdl.base "!builtin.memref"
    %buffer_column_coordinates = irdl.base "!builtin.memref"
    %buffer_values = irdl.base "!builtin.memref"
    %T = irdl.any
    %exact = irdl.is "coo"
    %any = irdl.is "any"
    %format = irdl.any_of(%exact, %any)
    %coo = irdl.parametric @loom::@spmat<%T, %format>
    irdl.operands(
        dependencies: variadic %token, rows: %index, columns: %index, entries: %index,
        row_coordinates: %buffer_row_coordinates, column_coordinates: %buffer_column_coordinates,
        values: %buffer_values)
    irdl.results(matrix: %coo, token: optional %token)
  }

  irdl.operation @destroy_spmat {
    %token = irdl.is !gpu.async.token
    %T = irdl.any
    %format_matrix = irdl.any
    %spmat_matrix = irdl.parametric @loom::@spmat<%T, %format_matrix>
    irdl.operands(dependencies: variadic %token, matrix: %spmat_matrix)
    irdl.results(token: optional %token)
  }

  irdl.operation @spmat_size {
    %token = irdl.is !gpu.async.token
    %T = irdl.any
    %format_matrix = irdl.any
    %spmat_matrix = irdl.parametric @loom::@spmat<%T, %format_matrix>
    %index = irdl.is index
    irdl.operands(dependencies: variadic %token, matrix: %spmat_matrix)
    irdl.results(rows: %index, columns: %index, entries: %index, token: optional %token)
  }

  // Points the matrix at other buffers.
  irdl.operation @set_csr_buffers {
    %token = irdl.is !gpu.async.token
    %T = irdl.any
    %exact = irdl.is "csr"
    %any = irdl.is "any"
    %format = irdl.any_of(%exact, %any)
    %csr = irdl.parametric @loom::@spmat<%T, %format>
    %buffer_positions = irdl.base "!builtin.memref"
    %buffer_coordinates = irdl.base "!builtin.memref"
    %buffer_values = irdl.base "!builtin.memref"
    irdl.operands(
        dependencies: variadic %token, matrix: %csr, positions: %buffer_positions,
        coordinates: %buffer_coordinates, values: %buffer_values)
    irdl.results(token: optional %token)
  }

  // The bytes of workspace that spmv needs for these operands.
  irdl.operation @spmv_buffer_size {
    %token = irdl.is !gpu.async.token
    %env = irdl.parametric @loom::@env<>
    %T = irdl.any
    %format_a = irdl.any
    %spmat_a = irdl.parametric @loom::@spmat<%T, %format_a>
    %dnvec = irdl.parametric @loom::@dnvec<%T>
    %index = irdl.is index
    %none = irdl.is "none"
    %transpose = irdl.is "transpose"
    %conjugate = irdl.is "conjugate"
    %mode_a = irdl.any_of(%none, %transpose, %conjugate)
    irdl.operands(
        dependencies: variadic %token, env: %env, alpha: %T, a: %spmat_a, x: %dnvec, beta: %T,
        y: %dnvec)
    irdl.results(bytes: %index, token: optional %token)
    irdl.attributes {"transpose_a" = %mode_a}
  }

  // y = alpha op(a) x + beta y
  irdl.operation @spmv {
    %token = irdl.is !gpu.async.token
    %env = irdl.parametric @loom::@env<>
    %T = irdl.any
    %format_a = irdl.any
    %spmat_a = irdl.parametric @loom::@spmat<%T, %format_a>
    %dnvec = irdl.parametric @loom::@dnvec<%T>
    %buffer_workspace = irdl.base "!builtin.memref"
    %none = irdl.is "none"
    %transpose = irdl.is "transpose"
    %conjugate = irdl.is "conjugate"
    %mode_a = irdl.any_of(%none, %transpose, %conjugate)
    irdl.operands(
        dependencies: variadic %token, env: %env, alpha: %T, a: %spmat_a, x: %dnvec, beta: %T,
        y: %dnvec, workspace: %buffer_workspace)
    irdl.results(token: optional %token)
    irdl.attributes {"transpose_a" = %mode_a}
  }

  // The bytes of workspace that spmm needs for these operands.
  irdl.operation @spmm_buffer_size {
    %token = irdl.is !gpu.async.token
    %env = irdl.parametric @loom::@env<>
    %T = irdl.any
    %format_a = irdl.any
    %spmat_a = irdl.parametric @loom::@spmat<%T, %format_a>
    %dnmat = irdl.parametric @loom::@dnmat<%T>
    %index = irdl.is index
    %none = irdl.is "none"
    %transpose = irdl.is "transpose"
    %conjugate = irdl.is "conjugate"
    %mode_a = irdl.any_of(%none, %transpose, %conjugate)
    %mode_b = irdl.any_of(%none, %transpose, %conjugate)
    irdl.operands(
        dependencies: variadic %token, env: %env, alpha: %T, a: %spmat_a, b: %dnmat, beta: %T,
        c: %dnmat)
    irdl.results(bytes: %index, token: optional %token)
    irdl.attributes {"transpose_a" = %mode_a, "transpose_b" = %mode_b}
  }

  // c = alpha op(a) op(b) + beta c
  irdl.operation @spmm {
    %token = irdl.is !gpu.async.token
    %env = irdl.parametric @loom::@env<>
    %T = irdl.any
    %format_a = irdl.any
    %spmat_a = irdl.parametric @loom::@spmat<%T, %format_a>
    %dnmat = irdl.parametric @loom::@dnmat<%T>
    %buffer_workspace = irdl.base "!builtin.memref"
    %none = irdl.is "none"
    %transpose = irdl.is "transpose"
    %conjugate = irdl.is "conjugate"
    %mode_a = irdl.any_of(%none, %transpose, %conjugate)
    %mode_b = irdl.any_of(%none, %transpose, %conjugate)
    irdl.operands(
        dependencies: variadic %token, env: %env, alpha: %T, a: %spmat_a, b: %dnmat, beta: %T,
        c: %dnmat, workspace: %buffer_workspace)
    irdl.results(token: optional %token)
    irdl.attributes {"transpose_a" = %mode_a, "transpose_b" = %mode_b}
  }

  // The bytes of workspace that sddmm needs for these operands.
  irdl.operation @sddmm_buffer_size {
    %token = irdl.is !gpu.async.token
    %env = irdl.parametric @loom::@env<>
    %T = irdl.any
    %dnmat = irdl.parametric @loom::@dnmat<%T>
    %format_c = irdl.any
    %spmat_c = irdl.parametric @loom::@spmat<%T, %format_c>
    %index = irdl.is index
    %none = irdl.is "none"
    %transpose = irdl.is "transpose"
    %conjugate = irdl.is "conjugate"
    %mode_a = irdl.any_of(%none, %transpose, %conjugate)
    %mode_b = irdl.any_of(%none, %transpose, %conjugate)
    irdl.operands(
        dependencies: variadic %token, env: %env, alpha: %T, a: %dnmat, b: %dnmat, beta: %T,
        c: %spmat_c)
    irdl.results(bytes: %index, token: optional %token)
    irdl.attributes {"transpose_a" = %mode_a, "transpose_b" = %mode_b}
  }

  // c = alpha op(a) op(b) + beta c, at the stored entries of c only.
  irdl.operation @sddmm {
    %token = irdl.is !gpu.async.token
    %env = irdl.parametric @loom::@env<>
    %T = irdl.any
    %dnmat = irdl.parametric @loom::@dnmat<%T>
    %format_c = irdl.any
    %spmat_c = irdl.parametric @loom::@spmat<%T, %format_c>
    %buffer_workspace = irdl.base "!builtin.memref"
    %none = irdl.is "none"
    %transpose = irdl.is "transpose"
    %conjugate = irdl.is "conjugate"
    %mode_a = irdl.any_of(%none, %transpose, %conjugate)
    %mode_b = irdl.any_of(%none, %transpose, %conjugate)
    irdl.operands(
        dependencies: variadic %token, env: %env, alpha: %T, a: %dnmat, b: %dnmat, beta: %T,
        c: %spmat_c, workspace: %buffer_workspace)
    irdl.results(token: optional %token)
    irdl.attributes {"transpose_a" = %mode_a, "transpose_b" = %mode_b}
  }

  // Computes alpha op(a) op(b) + beta c and holds it for spgemm_copy. From here on, spmat_size of c
  // gives its number of entries.
  irdl.operation @spgemm {
    %token = irdl.is !gpu.async.token
    %env = irdl.parametric @loom::@env<>
    %T = irdl.any
    %format_a = irdl.any
    %spmat_a = irdl.parametric @loom::@spmat<%T, %format_a>
    %format_b = irdl.any
    %spmat_b = irdl.parametric @loom::@spmat<%T, %format_b>
    %exact = irdl.is "csr"
    %any = irdl.is "any"
    %format = irdl.any_of(%exact, %any)
    %csr = irdl.parametric @loom::@spmat<%T, %format>
    %none = irdl.is "none"
    %transpose = irdl.is "transpose"
    %conjugate = irdl.is "conjugate"
    %mode_a = irdl.any_of(%none, %transpose, %conjugate)
    %mode_b = irdl.any_of(%none, %transpose, %conjugate)
    irdl.operands(
        dependencies: variadic %token, env: %env, alpha: %T, a: %spmat_a, b: %spmat_b, beta: %T,
        c: %csr)
    irdl.results(token: optional %token)
    irdl.attributes {"transpose_a" = %mode_a, "transpose_b" = %mode_b}
  }

  // Writes what the last spgemm on c computed into the buffers of c.
  irdl.operation @spgemm_copy {
    %token = irdl.is !gpu.async.token
    %env = irdl.parametric @loom::@env<>
    %T = irdl.any
    %exact = irdl.is "csr"
    %any = irdl.is "any"
    %format = irdl.any_of(%exact, %any)
    %csr = irdl.parametric @loom::@spmat<%T, %format>
    irdl.operands(dependencies: variadic %token, env: %env, c: %csr)
    irdl.results(token: optional %token)
  }

  // Where the entry of a sparse iterator is stored in its level.
  irdl.operation @position {
    %iterator = irdl.any  // `mlir-opt --irdl-file` would not know the sparse dialect yet.
    %index = irdl.is index
    irdl.operands(iterator: %iterator)
    irdl.results(position: %index)
  }

  // Applies its region to each element of some `!gpu.mma_matrix` tiles of one type.
  irdl.operation @tile_map {
    %tile = irdl.base "!gpu.mma_matrix"
    %mapped = irdl.base "!gpu.mma_matrix"
    %scalar_code = irdl.region with size 1
    irdl.operands(tiles: variadic %tile)
    irdl.results(result: %mapped)
    irdl.regions(body: %scalar_code)
  }
}
