"""The storage layout and the specifier's struct, against upstream's."""

import re

import pytest
from mlir import ir

import passloom
from passloom.pipeline.contexts import new_context
from passloom_plugin.formats.layout import FieldKind, layout_of
from passloom_plugin.formats.types import encoding_of
from support.formats import FORMATS, encoding, rank_of, tensor_type


def layout(name, width=0):
    return layout_of(
        encoding_of(
            ir.Type.parse(tensor_type([8] * rank_of(name), "f32", name, width), new_context())
        )
    )


@pytest.mark.parametrize("name", FORMATS)
def test_fields_are_those_that_sparse_codegen_passes(name):
    source = f"func.func private @f({tensor_type([8] * rank_of(name), 'f32', name, 16)})"
    module = passloom.Pipeline("sparse-tensor-codegen").run(source)
    *buffers, _ = module.body.operations[0].type.inputs
    ours = layout(name, 16)
    expected = [
        (ours.batch_rank + 1, "f32" if f.width is None else f"i{f.width}") for f in ours.fields
    ]
    assert [(buffer.rank, str(buffer.element_type)) for buffer in buffers] == expected


@pytest.mark.parametrize("name", FORMATS)
def test_structs_and_slots_equal_upstreams(name):
    ours, specifier = layout(name), f"!sparse_tensor.storage_specifier<{encoding(name)}>"
    fields = ["val_mem_sz"]
    for level in range(ours.level_rank):
        fields.append(f"lvl_sz at {level}")
        fields += [f"pos_mem_sz at {level}"] * (ours.find(FieldKind.POSITIONS, level) is not None)
        fields += [f"crd_mem_sz at {level}"] * (ours.find(FieldKind.COORDINATES, level) is not None)
    reads = "\n".join(
        f"%{n} = sparse_tensor.storage_specifier.get %s {field} : {specifier}"
        f" vector.print %{n} : index"
        for n, field in enumerate(fields)
    )
    source = f"func.func @f(%s: {specifier}) {{ {reads} \n return }}"
    mine, theirs = (
        re.findall(r"llvm\.extractvalue .*", str(passloom.Pipeline(each).run(source)))
        for each in ("loom-specifier-to-llvm", "sparse-storage-specifier-to-llvm")
    )
    assert len(mine) == len(fields)
    assert mine == theirs


def test_order_and_uniqueness_do_not_change_the_layout():
    assert layout("csr") == layout("csc") == layout("csr-unordered") != layout("csr", 32)
    assert layout("coo") == layout("coo-unordered") != layout("coo-aos")
