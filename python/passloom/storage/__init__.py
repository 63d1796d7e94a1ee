"""Arrays of any library, as validated buffers in any of MLIR's formats."""
