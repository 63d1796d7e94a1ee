"""The `loom` dialect from Python. See docs/handles.md."""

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
from passloom_plugin.handles.dialect import IRDL_FILE, load_dialect
from passloom_plugin.handles.types import HandleType, Kind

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
