"""`passloom.tensor`."""

from passloom.runtime.conversion import as_tensor
from passloom.runtime.tensors import Tensor


def tensor(data: object) -> Tensor:
    """An immutable, validated copy of a SciPy sparse array or of anything that NumPy can read.

    Passing it to a kernel again checks and copies nothing. Later changes to `data` do not reach it.
    """
    view = as_tensor(data)
    if view is data:
        return view
    buffers = [each.astype(each.dtype.newbyteorder("="), order="C") for each in view._buffers]
    return Tensor(view.shape, view._encoding, buffers)._freeze()
