"""What our passes add to MLIR: the `loom` dialect, facts on loops, and calls on the runtime."""
