"""How much a small file may ask for. docs/files.md states these limits."""

from passloom_plugin.core.errors import PassloomError

MIB = 2**20

LONGEST_LINE = MIB
LARGEST_SIZE = 2**63 - 1
MOST_DIMENSIONS = 64  # As in NumPy and SciPy.

# Compressed data may expand by this ratio, and beyond that by an allowance. Numbers in text shrink
# 3 to 20 times. Arrays get more, as a dense one may well be mostly zeros.
EXPANSION = 100
TEXT_ALLOWANCE = 128 * MIB
ARRAY_ALLOWANCE = 1024 * MIB

# CSR stores a position for each row, even an empty one.
_ROWS_PER_ENTRY = 100
_ROW_ALLOWANCE = 10**8


def check_expansion(compressed: int, expanded: int, allowance: int) -> None:
    if expanded > EXPANSION * compressed + allowance:
        raise PassloomError(
            f"{compressed:,} of its bytes expand past the limit of {EXPANSION} times as many plus "
            f"{allowance // MIB:,} MiB; if you trust it, store it uncompressed"
        )


def check_rows(rows: int, entries: int) -> None:
    if rows > _ROWS_PER_ENTRY * entries + _ROW_ALLOWANCE:
        raise PassloomError(
            f"{rows:,} rows are past the limit of {_ROW_ALLOWANCE:,} plus {_ROWS_PER_ENTRY} for "
            "each entry; store a matrix this empty as .tns, or as COO in an .npz file"
        )
