"""The ops of upstream that have no effects. The tests compare these lists with MLIR's own answers.

An op with regions is listed if it adds no effect to those of its contents.
"""


def names(**by_dialect: str) -> frozenset[str]:
    return frozenset(f"{dialect}.{op}" for dialect, ops in by_dialect.items() for op in ops.split())


PURE_DIALECTS = ("arith.", "complex.", "index.", "math.")

TERMINATORS = names(
    affine="yield",
    cf="br cond_br switch",
    func="return",
    gpu="return terminator yield",
    linalg="yield",
    llvm="br cond_br return switch",
    memref="alloca_scope.return atomic_yield",
    scf="condition forall.in_parallel reduce reduce.return yield",
    sparse_tensor="yield",
    tensor="yield",
    vector="yield",
)

_INTRINSICS = """
    abs acos asin atan atan2 bitreverse bswap ceil copysign cos cosh ctlz ctpop cttz exp exp10 exp2
    expect fabs floor fma fmuladd frexp fshl fshr is.fpclass ldexp llrint llround log log10 log2
    lrint lround maximum maxnum minimum minnum nearbyint pow powi rint round roundeven sadd.sat
    sadd.with.overflow scmp sin sincos sinh smax smin smul.with.overflow sqrt ssub.sat
    ssub.with.overflow tan tanh trunc uadd.sat uadd.with.overflow ucmp umax umin umul.with.overflow
    usub.sat usub.with.overflow
"""

# Upstream also calls a GPU's shuffles and tile ops pure, though threads must reach them together.
PURE_OPS = TERMINATORS | names(
    affine="apply delinearize_index for if linearize_index max min parallel",
    bufferization="to_buffer",
    builtin="unrealized_conversion_cast",
    func="constant",
    gpu="""block_dim block_id cluster_block_id cluster_dim cluster_dim_blocks cluster_id
        dynamic_shared_memory global_id grid_dim lane_id num_subgroups subgroup_id subgroup_size
        thread_id""",
    linalg="index",
    llvm="""add addrspacecast and ashr bitcast extractelement extractvalue fadd fcmp fdiv fmul fneg
        fpext fptosi fptoui fptrunc freeze frem fsub getelementptr icmp insertelement insertvalue
        inttoptr lshr mlir.addressof mlir.constant mlir.none mlir.poison mlir.undef mlir.zero mul
        or ptrtoint sdiv select sext shl shufflevector sitofp srem sub trunc udiv uitofp urem xor
        zext""",
    memref="""alloca_scope assume_alignment cast collapse_shape dim distinct_objects expand_shape
        extract_aligned_pointer_as_index extract_strided_metadata get_global memory_space_cast rank
        reinterpret_cast subview transpose view""",
    scf="execute_region for forall if index_switch parallel while",
    sparse_tensor="""assemble binary coiterate concatenate convert coordinates coordinates_buffer
        crd_translate disassemble extract_iteration_space extract_value iterate lvl new
        number_of_entries positions reduce reinterpret_map reorder_coo select slice.offset
        slice.stride storage_specifier.get storage_specifier.init storage_specifier.set unary
        values""",
    tensor="""bitcast cast collapse_shape concat dim empty expand_shape extract extract_slice
        from_elements gather generate insert insert_slice pad parallel_insert_slice rank reshape
        scatter splat""",
    ub="poison",
    vector="""bitcast broadcast constant_mask contract create_mask deinterleave extract
        extract_strided_slice fma from_elements insert insert_strided_slice interleave mask
        multi_reduction outerproduct reduction scalable.extract scalable.insert scan shape_cast
        shuffle step to_elements transpose type_cast vscale""",
    **{"llvm.intr": _INTRINSICS},
)
