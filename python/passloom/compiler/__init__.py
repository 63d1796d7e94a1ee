"""From MLIR source to a kernel's machine code, or to a bundle."""
