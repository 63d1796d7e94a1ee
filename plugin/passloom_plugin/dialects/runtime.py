"""What lowered code asks of whoever runs it. Stored bundles depend on these names and codes."""

LAUNCH = "loom_parallel"
"""`void loom_parallel(function, context, chunks, threads)` runs a task on the thread pool."""

FAIL = "loom_fail"
"""`void loom_fail(code, a, b)` ends the kernel's call. A guard's code counts from 1."""
OUT_OF_MEMORY, LIBRARY_FAILURE = -1, -2
TOO_NARROW = 1 << 30
"""Added to the code of a guard that wider indices would satisfy."""

STACK_HAS_ROOM = "loom_stack_has_room"

NUMBER = "loom_number"
"""`sparse/numbering.mlir`. Compiling it once spares each kernel with a workspace that time."""

FORMS = "loom.forms"
"""On a module: for each argument that was appended to its public function, the `argument` that the
caller is to pass once more, and the `type` in which."""
