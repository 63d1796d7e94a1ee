"""Reads sources with `arith` and `math` ops on tiles, which MLIR's verifier rejects.

The bindings' parser always verifies, but `mlir-opt` can be told not to. It prints the source in the
generic syntax, one op to a line. There each such op is disguised as a cast, which takes any types.
After parsing, the ops get their names back and go into maps.
"""

import re
import subprocess

from mlir import ir

from passloom.pipeline.toolchain import program
from passloom_plugin.core.building import create
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects.known import users_irdl
from passloom_plugin.dialects.loom import IRDL_FILE
from passloom_plugin.tiles.wrap import verification_errors, wrap_tile_ops

_CAST = "builtin.unrealized_conversion_cast"
_NAME, _PROPERTIES, _ATTRIBUTES = "loom.name", "loom.properties", "loom.attributes"
_INPUT = "/dev/stdin"

_GENERIC_TILE_OP = re.compile(
    r'^(?P<results> *(?:%\S+ = )?)(?P<name>"(?:arith|math)\.\w+")(?P<operands>\([^)]*\))'
    r"(?: <(?P<properties>\{.*?\})>)?(?: (?P<attributes>\{.*\}))?"
    r"(?P<types> : \(.*!gpu\.mma_matrix<.*)$",
    re.MULTILINE,
)


def parse_with_tile_ops(content: bytes, name: str, context: ir.Context) -> ir.Module:
    """Raises MLIRError, after reporting why, or PassError."""
    has_others = context.allow_unregistered_dialects or bool(users_irdl(context))
    command = [
        str(program("mlir-opt")),
        _INPUT,
        f"--irdl-file={IRDL_FILE}",
        "--mlir-very-unsafe-disable-verifier-on-parsing",
        "--mlir-print-op-generic",
        "--mlir-print-debuginfo",
        *["--allow-unregistered-dialect"] * has_others,
    ]
    printed = subprocess.run(command, input=content, capture_output=True, check=False)
    text, tile_ops = _GENERIC_TILE_OP.subn(_disguise, printed.stdout.decode(errors="replace"))
    if printed.returncode or not tile_ops:
        return ir.Module.parse(content, context)  # Something else is wrong, and this reports it.
    text = text.replace(f'"{_INPUT}"', str(ir.StringAttr.get(name, context)))
    module = ir.Module.parse(text, context)
    with context, module.operation.location:
        for cast in ops_in(module.operation, _CAST):
            if _NAME in cast.attributes:
                _unmask(cast)
        wrap_tile_ops(module.operation)
    return module


def admit_tile_ops(root: ir.Operation) -> None:
    """Does the same, in place, for IR that came from the builders."""
    if verification_errors(root):
        with root.context, root.location:
            wrap_tile_ops(root)


def _disguise(op: re.Match[str]) -> str:
    attributes = (
        f"{_NAME} = {op['name']}, {_PROPERTIES} = {op['properties'] or '{}'}, "
        f"{_ATTRIBUTES} = {op['attributes'] or '{}'}"
    )
    return f'{op["results"]}"{_CAST}"{op["operands"]} {{{attributes}}}{op["types"]}'


def _unmask(cast: ir.Operation) -> None:
    with ir.InsertionPoint(cast), cast.location:
        name = ir.StringAttr(cast.attributes[_NAME]).value
        op = create(name, list(cast.operands), [result.type for result in cast.results])
    for group in _PROPERTIES, _ATTRIBUTES:
        entries = ir.DictAttr(cast.attributes[group])
        for number in range(len(entries)):
            op.attributes[entries[number].name] = entries[number].attr
    for old, new in zip(cast.results, op.results, strict=True):
        old.replace_all_uses_with(new)
    cast.erase()
