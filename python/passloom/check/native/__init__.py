"""In the worker: runs a program that the interpreter cannot, on the ExecutionEngine."""
