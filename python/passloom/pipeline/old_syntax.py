"""Tells today's spelling of syntax that older MLIR had, as tutorials and papers still do."""

import re

# The first that matches counts. Each starts at the beginning of a name.
_RENAMED = {
    r"!spv\.(?:NV\.)?coopmatrix|!spirv\.NV\.coopmatrix": (
        "!spirv.coopmatrix<8x8xf16, Subgroup, MatrixA>, which ends in MatrixA, MatrixB or MatrixAcc"
    ),
    r"sp(?:ir)?v\.(?:NV\.)?CooperativeMatrix(Load|Store|MulAdd|Length)(?:NV)?": (
        r"spirv.KHR.CooperativeMatrix\1"
    ),
    r"spv\.GLSL\.(\w+)": r"spirv.GL.\1",
    r"spv\.OCL\.(\w+)": r"spirv.CL.\1",
    r"spv\.constant": "spirv.Constant",
    r"spv\.globalVariable": "spirv.GlobalVariable",
    r"([!#]?)spv\.([\w.]+)": r"\1spirv.\2",
    r"!gpu\.sparse\.dn(?:vec|mat)_handle": "!gpu.sparse.dntensor_handle",
    r"gpu\.(create|destroy)_dn_(?:vec|mat)": r"gpu.\1_dn_tensor",
    r"sparse_tensor\.pointers": "sparse_tensor.positions",
    r"sparse_tensor\.indices": "sparse_tensor.coordinates",
    r"sparse_tensor\.pack": "sparse_tensor.assemble",
    r"sparse_tensor\.unpack": "sparse_tensor.disassemble",
    r"sparse_tensor\.insert": "tensor.insert",
    r"sparse_tensor\.release": "bufferization.dealloc_tensor",
    r"(?:linalg\.init_tensor|sparse_tensor\.init)": "tensor.empty",
    r"bufferization\.to_memref": "bufferization.to_buffer",
    r"memref\.tensor_store": "bufferization.materialize_in_destination",
    r"arith\.(max|min)f": r"arith.\1imumf, or arith.\1numf to ignore NaN",
    r"vector\.splat": "vector.broadcast",
    r"vector\.(extract|insert)element": r"vector.\1",
    r"(?:builtin\.)?func(?= +(?:private +)?@)": "func.func",
}
_ENVIRONMENT = r"!gpu\.sparse\.env_handle|gpu\.(?:create|destroy)_sparse_env"
_RENAMED_KEYS = {"pointerBitWidth": "posWidth", "indexBitWidth": "crdWidth"}
_KEYS_IN_THE_MAP = ("dimLevelType", "lvlTypes", "dimOrdering", "higherOrdering", "dimToLvl")
_LEVEL_PROPERTIES = {"nu": "nonunique", "no": "nonordered"}


def hint_for(source_from_line: str, column: int) -> str | None:
    """For an error at `column`, given the source from the start of the error's line on."""
    rest = source_from_line[column - 1 :].partition("}")[0]
    for key in re.findall(r"(\w+)\s*=", rest) if rest.startswith("encoding") else ():
        if key in _RENAMED_KEYS:
            return f"'{key}' is from an older MLIR; today it is {_RENAMED_KEYS[key]}"
        if key in _KEYS_IN_THE_MAP:
            spelling = _encoding(rest)
            return f"'{key}' is from an older MLIR; today the levels are part of a map: {spelling}"
    line = source_from_line.partition("\n")[0].partition("//")[0]
    if old := _find(_ENVIRONMENT, line):
        return (
            f"'{old[0]}' is from an older MLIR; today there is no environment handle: remove it, "
            "gpu.create_sparse_env, gpu.destroy_sparse_env and the operand that other ops took"
        )
    for pattern, spelling in _RENAMED.items():
        if old := _find(pattern, line):
            return f"'{old[0]}' is from an older MLIR; today it is {old.expand(spelling)}"
    return None


def _find(name: str, line: str) -> re.Match[str] | None:
    return re.search(rf"(?<![\w.%@#!])(?:{name})(?![\w.])", line)


def _encoding(old: str) -> str:
    """The fields of an old sparse encoding in today's form, or else those of CSR as an example."""
    listed = re.search(r"(?:dimLevelType|lvlTypes)\s*=\s*\[([^]]*)]", old)
    levels = list(map(_level, re.findall(r'"([\w-]+)"', listed[1]))) if listed else []
    dimensions = results = ", ".join(f"d{number}" for number in range(len(levels)))
    if ordering := re.search(r"affine_map<\s*\(([^)]*)\)\s*->\s*\(([^)]*)\)", old):
        dimensions, results = ordering.groups()
    if not levels or results.count(",") + 1 != len(levels):
        return "for CSR, map = (i, j) -> (i : dense, j : compressed)"
    pairs = zip(results.split(","), levels, strict=True)
    fields = [f"map = ({dimensions}) -> ({', '.join(f'{a.strip()} : {b}' for a, b in pairs)})"]
    for key, width in re.findall(r"(\w+Width)\s*=\s*(\d+)", old):
        fields.append(f"{_RENAMED_KEYS.get(key, key)} = {width}")
    return ", ".join(fields)


def _level(old: str) -> str:
    """Such as compressed-nu."""
    name, *marks = re.split("[-_]", old)
    properties = [_LEVEL_PROPERTIES[mark] for mark in marks if mark in _LEVEL_PROPERTIES]
    name = "loose_compressed" if "hi" in marks else name
    return f"{name}({', '.join(properties)})" if properties else name
