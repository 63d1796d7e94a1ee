"""One small class for each level format. None of them needs MLIR, or imports NumPy."""

from passloom_plugin.formats.levels.base import COORDINATES, POSITIONS, LevelFormat, Packed
from passloom_plugin.formats.levels.compressed import (
    Compressed,
    LooseCompressed,
    Offsets,
    Singleton,
)
from passloom_plugin.formats.levels.dense import Batch, Dense, Masked, Sorted
from passloom_plugin.formats.levels.padded import Diagonals, Ellpack, Structured
from passloom_plugin.formats.levels.slices import Runs, Slices

DENSE, BATCH, MASKED = Dense(), Batch(), Masked()
COMPRESSED, LOOSE_COMPRESSED, SINGLETON = Compressed(), LooseCompressed(), Singleton()
STRUCTURED = Structured()

BY_BITS = {
    each.bits: each for each in (DENSE, BATCH, COMPRESSED, LOOSE_COMPRESSED, SINGLETON, STRUCTURED)
}
"""Those that upstream's encoding can spell."""

__all__ = [
    "COORDINATES",
    "POSITIONS",
    "Diagonals",
    "Ellpack",
    "LevelFormat",
    "Offsets",
    "Packed",
    "Runs",
    "Slices",
    "Sorted",
]
