"""One op on each line, by what it may do. All take their operands from `PARAMETERS`."""

from passloom import Pipeline

PRELUDE = """
#csr = #sparse_tensor.encoding<{map = (i, j) -> (i: dense, j: compressed)}>
#id = affine_map<(i) -> (i)>
#each = {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
!t = tensor<4xf32>
!td = tensor<?xf32>
!tt = tensor<2x2xf32>
!m = memref<4xf32>
!md = memref<?xf32>
!v = vector<4xf32>
!vv = vector<2x2xf32>
!vi = vector<4xi32>
!s = tensor<?x?xf32, #csr>
func.func private @opaque()
memref.global "private" @global : !m = dense<1.0>
"""
PARAMETERS = """%a: i32, %b: i32, %x: f32, %n: index, %k: index, %if: i1, %z: complex<f32>,
    %t: !t, %td: !td, %ud: !td, %tt: !tt, %m: !m, %md: !md, %nd: !md, %v: !v, %vv: !vv, %vi: !vi,
    %s: !s"""
CONSTANTS = """
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %zero = arith.constant 0 : i32
    %three = arith.constant 3 : i32
    %minus = arith.constant -1 : i32
    %true = arith.constant true
    %threes = arith.constant dense<3> : !vi
    %odds = arith.constant dense<[1, 3, 5, 7]> : !vi
    %evens = arith.constant dense<[2, 0, 4, 6]> : !vi
    %mask = arith.constant dense<true> : vector<4xi1>
    %two = index.constant 2
    %size = tensor.dim %td, %c0 : !td
    %shape = arith.constant dense<4> : tensor<1xindex>
    %pointer = llvm.mlir.zero : !llvm.ptr
"""
_COPY = "{ ^bb(%p: f32, %q: f32): linalg.yield %p : f32 }"
_ADD = "{ ^bb(%p: f32, %q: f32): %r = arith.addf %p, %q : f32 linalg.yield %r : f32 }"

SPECULATABLE = f"""
arith.addi %a, %b overflow<nsw> : i32
arith.shli %a, %b : i32
arith.divf %x, %x : f32
arith.fptosi %x : f32 to i32
arith.addf %t, %t : !t
arith.negf %td : !td
arith.divsi %a, %three : i32
arith.divui %a, %minus : i32
arith.remsi %a, %three : i32
arith.floordivsi %a, %three : i32
arith.ceildivui %a, %three : i32
arith.divsi %vi, %threes : !vi
arith.remui %vi, %odds : !vi
math.sqrt %x : f32
math.ipowi %a, %three : i32
index.mul %n, %k
index.divs %n, %two
index.remu %n, %c4
complex.div %z, %z : complex<f32>
tensor.empty() : !t
tensor.empty(%size) : !td
tensor.splat %x : !t
tensor.from_elements %x, %x, %x, %x : !t
tensor.dim %td, %c0 : !td
tensor.rank %td : !td
tensor.extract %t[%c1] : !t
tensor.insert %x into %t[%c1] : !t
tensor.extract_slice %t[1][2][1] : !t to tensor<2xf32>
tensor.cast %t : !t to !td
tensor.collapse_shape %tt [[0, 1]] : !tt into !t
tensor.expand_shape %t [[0, 1]] output_shape [2, 2] : !t into !tt
tensor.concat dim(0) %t, %t : (!t, !t) -> tensor<8xf32>
tensor.generate {{ ^bb(%i: index): tensor.yield %x : f32 }} : !t
tensor.pad %t low[1] high[1] {{ ^bb(%i: index): tensor.yield %x : f32 }} : !t to tensor<6xf32>
memref.dim %md, %c0 : !md
memref.cast %m : !m to !md
memref.cast %md : !md to memref<?xf32, strided<[?], offset: ?>>
memref.subview %m[0][2][1] : !m to memref<2xf32, strided<[1]>>
memref.expand_shape %m [[0, 1]] output_shape [2, 2] : !m into memref<2x2xf32>
memref.reinterpret_cast %md to offset: [0], sizes: [4], strides: [1] : !md to !m
memref.extract_strided_metadata %md : !md -> memref<f32>, index, index, index
memref.extract_aligned_pointer_as_index %md : !md -> index
memref.get_global @global : !m
vector.transpose %vv, [1, 0] : !vv to !vv
vector.extract %v[%n] : f32 from !v
vector.insert %x, %v[%n] : f32 into !v
vector.create_mask %n : vector<4xi1>
vector.reduction <add>, %v : !v into f32
vector.multi_reduction <add>, %v, %x [0] : !v to f32
vector.outerproduct %v, %v : !v, !v
vector.interleave %v, %v : !v -> vector<8xf32>
vector.mask %mask {{ vector.reduction <add>, %v : !v into f32 }} : vector<4xi1> -> f32
linalg.fill ins(%x : f32) outs(%td : !td) -> !td
linalg.matmul ins(%tt, %tt : !tt, !tt) outs(%tt : !tt) -> !tt
linalg.transpose ins(%tt : !tt) outs(%tt : !tt) permutation = [1, 0]
linalg.generic #each ins(%t : !t) outs(%t : !t) {_ADD} -> !t
linalg.map {{ math.exp }} ins(%t : !t) outs(%t : !t)
linalg.softmax dimension(0) ins(%t : !t) outs(%t : !t) -> !t
scf.if %if -> i32 {{ scf.yield %a : i32 }} else {{ scf.yield %b : i32 }}
scf.for %i = %n to %k step %c1 iter_args(%p = %a) -> i32 {{ scf.yield %b : i32 }}
scf.for %i = %n to %c4 step %c4 iter_args(%p = %a) -> i32 {{ scf.yield %b : i32 }}
scf.index_switch %n -> i32 case 0 {{ scf.yield %a : i32 }} default {{ scf.yield %b : i32 }}
scf.execute_region -> i32 {{ scf.yield %a : i32 }}
affine.apply affine_map<(i) -> (i floordiv 4 + i mod 2)>(%n)
affine.min affine_map<(i) -> (i, 8)>(%n)
affine.for %i = 0 to 8 iter_args(%p = %a) -> i32 {{ affine.yield %b : i32 }}
affine.delinearize_index %n into (2, 4) : index, index
sparse_tensor.values %s : !s to !md
sparse_tensor.positions %s {{level = 1 : index}} : !s to memref<?xindex>
sparse_tensor.number_of_entries %s : !s
sparse_tensor.lvl %s, %c1 : !s
ub.poison : i32
gpu.thread_id x
gpu.lane_id
llvm.add %a, %b : i32
llvm.sdiv %a, %three : i32
llvm.intr.fabs(%x) : (f32) -> f32
llvm.getelementptr %pointer[%a] : (!llvm.ptr, i32) -> !llvm.ptr, f32
builtin.unrealized_conversion_cast %a : i32 to si32
""".strip().splitlines()

FAULTY = f"""
arith.divsi %a, %b : i32
arith.divsi %a, %minus : i32
arith.divsi %if, %true : i1
arith.divui %a, %zero : i32
arith.remsi %a, %minus : i32
arith.remui %a, %b : i32
arith.floordivsi %a, %b : i32
arith.ceildivsi %a, %b : i32
arith.divui %vi, %evens : !vi
arith.addf %td, %ud : !td
math.ipowi %b, %minus : i32
index.divu %n, %k
index.rems %n, %c0
tensor.empty(%n) : !td
tensor.dim %td, %n : !td
tensor.extract %t[%n] : !t
tensor.extract %t[%c4] : !t
tensor.extract %td[%c0] : !td
tensor.insert %x into %td[%c1] : !td
tensor.extract_slice %t[%n][2][1] : !t to tensor<2xf32>
tensor.extract_slice %td[0][4][1] : !td to !t
tensor.insert_slice %t into %td[0][4][1] : !t into !td
tensor.cast %td : !td to !t
tensor.reshape %td(%shape) : (!td, tensor<1xindex>) -> !t
tensor.expand_shape %td [[0, 1]] output_shape [%n, 2] : !td into tensor<?x2xf32>
memref.dim %md, %n : !md
memref.cast %md : !md to !m
memref.subview %m[%n][2][1] : !m to memref<2xf32, strided<[1], offset: ?>>
vector.transfer_read %t[%n], %x {{in_bounds = [true]}} : !t, !v
vector.transfer_write %v, %t[%n] {{in_bounds = [true]}} : !v, !t
linalg.add ins(%td, %ud : !td, !td) outs(%td : !td) -> !td
linalg.conv_1d ins(%ud, %ud : !td, !td) outs(%ud : !td) -> !td
linalg.generic #each ins(%td : !td) outs(%ud : !td) {_ADD} -> !td
scf.if %true -> i32 {{ %q = arith.divsi %a, %b : i32 scf.yield %q : i32 }} \
else {{ scf.yield %a : i32 }}
scf.for %i = %c0 to %c4 step %k iter_args(%p = %a) -> i32 {{ scf.yield %b : i32 }}
scf.while : () -> i32 {{ scf.condition(%true) %a : i32 }} do {{ ^bb(%p: i32): scf.yield }}
affine.apply affine_map<(i)[j] -> (i floordiv j)>(%n)[%k]
affine.delinearize_index %n into (2, %k) : index, index
sparse_tensor.lvl %s, %n : !s
llvm.srem %a, %b : i32
""".strip().splitlines()

# Each with the parameters that it reads, and those that it writes.
ACCESSES = {
    "memref.load %m[%n] : !m": ("m", ""),
    "memref.store %x, %m[%n] : !m": ("", "m"),
    "memref.copy %md, %nd : !md to !md": ("md", "nd"),
    "memref.atomic_rmw addf %x, %m[%n] : (f32, !m) -> f32": ("m", "m"),
    "affine.load %m[1] : !m": ("m", ""),
    "affine.store %x, %m[1] : !m": ("", "m"),
    "vector.load %m[%n] : !m, !v": ("m", ""),
    "vector.maskedload %m[%n], %mask, %v : !m, vector<4xi1>, !v into !v": ("m", ""),
    "vector.gather %m[%n][%vi], %mask, %v : !m, !vi, vector<4xi1>, !v into !v": ("m", ""),
    "vector.scatter %m[%n][%vi], %mask, %v : !m, !vi, vector<4xi1>, !v": ("", "m"),
    "vector.transfer_read %m[%n], %x : !m, !v": ("m", ""),
    "vector.transfer_write %v, %m[%n] : !v, !m": ("", "m"),
    "linalg.fill ins(%x : f32) outs(%m : !m)": ("", "m"),
    f"linalg.generic #each ins(%md : !md) outs(%nd : !md) {_COPY}": ("md", "nd"),
    f"linalg.generic #each ins(%md : !md) outs(%nd : !md) {_ADD}": ("md nd", "nd"),
    "linalg.map { math.exp } ins(%md : !md) outs(%nd : !md)": ("md", "nd"),
    "linalg.transpose ins(%md : !md) outs(%nd : !md) permutation = [0]": ("md", "nd"),
    "bufferization.to_tensor %m : !m to !t": ("m", ""),
    "bufferization.materialize_in_destination %t in writable %m : (!t, !m) -> ()": ("m", "m"),
    "scf.for %i = %c0 to %c1 step %c1 { %e = memref.load %md[%i] : !md "
    "memref.store %e, %m[%i] : !m }": ("md", "m"),
}

OTHERS = """
memref.alloc() : !m
memref.alloca() : !m
memref.dealloc %m : !m
memref.realloc %m : !m to memref<8xf32>
memref.prefetch %m[%n], read, locality<3>, data : !m
bufferization.alloc_tensor() : !t
bufferization.clone %m : !m to !m
bufferization.to_buffer %t : !t to !m
bufferization.materialize_in_destination %t in %t : (!t, !t) -> !t
bufferization.dealloc_tensor %t : !t
vector.gather %t[%n][%vi], %mask, %v : !t, !vi, vector<4xi1>, !v into !v
vector.scatter %t[%n][%vi], %mask, %v : !t, !vi, vector<4xi1>, !v -> !t
vector.print %x : f32
sparse_tensor.load %s hasInserts : !s
sparse_tensor.convert %s : !s to tensor<?x?xf32>
sparse_tensor.print %s : !s
scf.forall (%i) in (4) shared_outs(%o = %t) -> !t { %e = tensor.splat %x : tensor<1xf32> \
scf.forall.in_parallel { tensor.parallel_insert_slice %e into %o[%i][1][1] : \
tensor<1xf32> into !t } }
scf.parallel (%i) = (%c0) to (%n) step (%c1) init(%a) -> i32 { scf.reduce(%b : i32) { \
^bb(%p: i32, %q: i32): scf.reduce.return %p : i32 } }
scf.if %if -> i32 { vector.print %x : f32 scf.yield %a : i32 } else { scf.yield %b : i32 }
linalg.generic #each ins(%t : !t) outs(%t : !t) { ^bb(%p: f32, %q: f32): vector.print %p : f32 \
linalg.yield %p : f32 } -> !t
llvm.load %pointer : !llvm.ptr -> f32
llvm.load volatile %pointer : !llvm.ptr -> f32
llvm.store %x, %pointer : f32, !llvm.ptr
cf.assert %if, "no"
func.call @opaque() : () -> ()
gpu.barrier
""".strip().splitlines()


def parse_case(line):
    """A module whose function @f runs the op, and that op."""
    text = f"{PRELUDE} func.func @f({PARAMETERS}) {{ {CONSTANTS}\n{line}\nreturn }}"
    module = Pipeline().run(text)
    return module, list(list(module.body)[-1].entry_block)[-2].operation
