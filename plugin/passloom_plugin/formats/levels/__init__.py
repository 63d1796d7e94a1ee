"""One small class for each level format: how to find a parent's children and their coordinates."""

from passloom_plugin.formats.encoding import Format
from passloom_plugin.formats.levels.base import Cursor, StoredLevel
from passloom_plugin.formats.levels.compressed import CompressedLevel, LooseCompressedLevel
from passloom_plugin.formats.levels.dense import BatchLevel, DenseLevel
from passloom_plugin.formats.levels.singleton import SingletonLevel
from passloom_plugin.formats.levels.storage import Storage
from passloom_plugin.formats.levels.structured import StructuredLevel

__all__ = ["Cursor", "DenseLevel", "Storage", "StoredLevel", "stored_level"]

_CLASSES: dict[Format, type[StoredLevel]] = {
    Format.DENSE: DenseLevel,
    Format.BATCH: BatchLevel,
    Format.COMPRESSED: CompressedLevel,
    Format.LOOSE_COMPRESSED: LooseCompressedLevel,
    Format.SINGLETON: SingletonLevel,
    Format.STRUCTURED: StructuredLevel,
}


def stored_level(storage: Storage, number: int) -> StoredLevel:
    return _CLASSES[storage.encoding.levels[number].format](storage, number)
