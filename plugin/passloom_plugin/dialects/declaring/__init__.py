"""Dialects as Python classes, spelled as in upstream's `mlir.dialects.ext`."""
