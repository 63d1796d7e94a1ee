"""What lowered code asks of whoever runs it. Stored bundles depend on these names and codes."""

import enum

LAUNCH = "loom_parallel"
"""`void loom_parallel(function, context, chunks, threads)` runs a task on the thread pool."""

FAIL = "loom_fail"
"""`void loom_fail(code, a, b)` ends the kernel's call. A guard's code counts from 1."""
OUT_OF_MEMORY, LIBRARY_FAILURE, UNFIT_ROWS = -1, -2, -3
TOO_NARROW = 1 << 30
"""Added to the code of a guard that wider indices would satisfy."""

STACK_HAS_ROOM = "loom_stack_has_room"

NUMBER = "loom_number"
"""`sparse/numbering.mlir`. Compiling it once spares each kernel with a workspace that time."""

TUNED = "loom.tuned"
"""On a module, and spelled as `FORMS` is: forms that the sparsifier may take if they pay."""

TUNED_COLUMNS = "loom.tuned_columns"
"""On such a module: the number of dense columns for which they pay too."""

FORMS = "loom.forms"
"""On a module: for each argument that was appended to its public function, the `argument` that the
caller is to pass once more, and the `type` in which."""

DEMANDS = "loom.demands"
"""On a module: for some matrices that its public function takes, the `argument` and the `demand`
that the code makes on its rows. That on any other is `SORTED`."""


class Demand(enum.IntEnum):
    """What the coordinates in each row of a compressed matrix must be."""

    IN_RANGE = 0
    DISTINCT = 1
    SORTED = 2


ROW_CHECKS = "loom.row_checks"
"""On a module: the matrices whose rows its public function checks as it goes. For each, an argument
was appended: the address of a record as in `row_checks.mlir`, or 0 if the matrix needs no check."""

CHECK_ROWS = "loom_check_rows"
"""`index loom_check_rows(record, first, stop)` checks a strip of rows from `first`, and returns its
end. That is `first` if a row is unfit, which it notes in the record."""

REQUIRE_ROWS = "loom_require_rows"
"""`void loom_require_rows(record)` ends the call with `UNFIT_ROWS` if the record has that note."""

KEEPS_FORMS = "loom.keeps_forms"
"""On a module: the arguments of its public function whose other forms the caller would keep."""
