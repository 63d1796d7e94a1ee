"""From a program to MLIR. Only a compile imports this."""
