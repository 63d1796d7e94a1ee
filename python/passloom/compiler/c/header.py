"""The text of a bundle's header."""

import hashlib
import re
from collections.abc import Iterator

from passloom.compiler.c.structs import members_of
from passloom.runtime.description import c_name
from passloom.runtime.signature import DataType, Signature
from passloom.storage.arrays import DType
from passloom_plugin.formats.encoding import Level

_TYPES = {
    "bool": "bool",
    "float16": "uint16_t",
    "float32": "float",
    "float64": "double",
    "complex64": "PASSLOOM_COMPLEX(float)",
    "complex128": "PASSLOOM_COMPLEX(double)",
}

_HEADER = """\
// Written by passloom. Link with -l{name}. Any number of threads may call at once.
//
// Sizes, strides and lengths count elements. An array without strides is row-major.
// A call checks null pointers, sizes, and the lengths of sparse buffers against the positions.
// It TRUSTS the other positions and the coordinates: they must be in range, in order and free of
// repeats, as their levels require. If not, results are wrong or the program crashes.

#ifndef {name}_{digest}_h
#define {name}_{digest}_h

#include <stdbool.h>
#include <stdint.h>
{complex}
#ifdef __cplusplus
extern "C" {{
#endif

{declarations}

#ifdef __cplusplus
}}
#endif
#endif
"""

_COMPLEX = """
#ifdef __cplusplus
#include <complex>
#define PASSLOOM_COMPLEX(part) std::complex<part>
#else
#define PASSLOOM_COMPLEX(part) part _Complex
#endif
"""


def header(signature: Signature) -> str:
    digest = interface_digest(signature)
    declarations = _declarations(signature, digest)
    return _HEADER.format(
        name=c_name(signature),
        digest=digest,
        complex=_COMPLEX * ("PASSLOOM_COMPLEX" in declarations),
        declarations=declarations,
    )


def interface_digest(signature: Signature) -> str:
    """Ends the symbols that the header binds, so that no library of other types can supply them."""
    return hashlib.sha256(_declarations(signature, "").encode()).hexdigest()[:8]


def _declarations(signature: Signature, digest: str) -> str:
    name, parts, parameters = c_name(signature), list[str](), list[str]()

    def function(comment: str, result: str, suffix: str, inputs: str) -> None:
        symbol = f"{name}_{suffix}"
        parts.append(f'// {comment}\n{result}{symbol}({inputs})\n    __asm__("{symbol}_{digest}");')

    for parameter, own in zip(signature.parameters, _parameter_names(signature), strict=True):
        of = parameter.type
        if of.shape is not None:
            parts.append("\n".join(_struct(of, "const " * (not of.is_buffer), f"{name}_{own}")))
            parameters.append(f"const {name}_{own} *{own}")
        elif of.dtype.kind == "c":  # Each processor has its own way to pass one by value.
            parameters.append(f"const {_type(of.dtype)} *{own}")
        else:
            parameters.append(f"{_type(of.dtype)} {own} /* {of} */")
    if signature.results:
        fields = []
        for number, of in enumerate(signature.results):
            if of.shape is None:
                fields.append(f"  {_type(of.dtype)} result{number};  // {of}")
            else:
                parts.append("\n".join(_struct(of, "", f"{name}_result{number}")))
                fields.append(f"  {name}_result{number} result{number};")
        if count := allocation_count(signature):
            fields.append(f"  void *allocations[{count}];  // Only for {name}_free.")
        parts.append("\n".join(["typedef struct {", *fields, f"}} {name}_results;"]))
        parameters.append(f"{name}_results *results")
    inputs = ",".join(f"\n    {each}" for each in parameters) or "void"
    function("Returns 0, or EINVAL or ENOMEM and leaves nothing to free.", "int ", "call", inputs)
    if signature.results:
        comment = "Frees the arrays of the results, and zeroes the struct."
        function(comment, "void ", "free", f"{name}_results *results")
    function('Why the last call on this thread failed, or "".', "const char *", "error", "void")
    return "\n\n".join(parts)


def allocation_count(signature: Signature) -> int:
    arrays = (each for each in signature.results if each.shape is not None)
    return sum(member.dtype is not None for each in arrays for member in members_of(each))


def _parameter_names(signature: Signature) -> list[str]:
    """The prefix keeps them apart from keywords and macros."""
    given = (each.name or str(each.number) for each in signature.parameters)
    names = [re.sub(r"[^a-zA-Z0-9]+", "_", f"arg_{each}") for each in given]
    return names if len(set(names)) == len(names) else [f"arg_{n}" for n in range(len(names))]


def _struct(array: DataType, qualifier: str, name: str) -> Iterator[str]:
    yield f"// {array}"
    for number, level in enumerate(array.encoding.levels if array.encoding else ()):
        yield f"//   level {number}: {_level(level)}"
    yield "typedef struct {"
    for member in members_of(array):
        if member.dtype is not None:
            yield f"  {qualifier}{_type(member.dtype)} *{member.name};"
        else:
            yield f"  int64_t {member.name}{f'[{member.length}]' if member.length else ''};"
    yield f"}} {name};"


def _level(level: Level) -> str:
    axis = level.axis
    assert axis is not None
    block = f" {'mod' if axis.within_block else 'floordiv'} {axis.block}" * (axis.block > 1)
    words = [f"dimension {axis.dimension}{block}", str(level.format)]
    words += [f"{level.stored_per_block} stored"] * bool(level.stored_per_block)
    words += ["nonunique"] * (not level.unique) + ["nonordered"] * (not level.ordered)
    return ", ".join(words)


def _type(dtype: DType) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")
