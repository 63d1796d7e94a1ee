"""The `loom` dialect from Python. See docs/handles.md."""

from passloom_plugin.dialects.handle_types import HandleType, Kind
from passloom_plugin.dialects.loom import IRDL_FILE, load_dialect
from passloom_plugin.handles.builders import (
    Product,
    create_dnmat,
    create_dnvec,
    create_env,
    create_spmat,
    destroy,
    set_csr_buffers,
    spmat_size,
)

__all__ = [
    "IRDL_FILE",
    "HandleType",
    "Kind",
    "Product",
    "create_dnmat",
    "create_dnvec",
    "create_env",
    "create_spmat",
    "destroy",
    "load_dialect",
    "set_csr_buffers",
    "spmat_size",
]
