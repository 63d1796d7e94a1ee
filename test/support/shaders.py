"""Compiles kernels for Vulkan, and validates each shader on the way."""

import passloom
from support.spirv import validate


def compile_valid(source):
    validate(str(passloom.Pipeline("loom-tiles-to-spirv").run(source)))
    return passloom.compile(source, "main", target="vulkan")
