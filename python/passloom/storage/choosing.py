"""`format="auto"`: gives a CSR matrix a second format, if products are clearly faster in it."""

from passloom.storage.choices import Choice
from passloom.storage.conversion import stored_as
from passloom.storage.costs import CostModel
from passloom.storage.narrowing import narrowest
from passloom.storage.profiles import Profile
from passloom.storage.scipy_formats import to_scipy
from passloom.storage.tensors import Tensor
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.layout import layout_of

# The model is rough, and other processors differ.
_MOST_TIME = 0.88
_MOST_GROWTH = 1.25


def choose_format(tensor: Tensor) -> None:
    """For a new tensor in CSR, on the host."""
    csr = to_scipy(tensor)
    tensor._choice = Choice(None, _bytes_of(tensor) / max(tensor.nnz, 1))
    if csr is None or not csr.nnz or csr.dtype.kind == "b" or max(*csr.shape, 8 * csr.nnz) >> 31:
        return
    narrow = narrowest(csr.data)
    model = CostModel(Profile(csr), int(narrow[1:]) // 8 if narrow else csr.dtype.itemsize)
    limit = _MOST_TIME * model.csr_time()
    for time, size, levels in sorted(model.estimates(), key=lambda each: each.time):
        if time > limit:
            return
        encoding = Encoding(levels, 32, 32, narrow=narrow)
        tuned = stored_as(tensor, encoding, tensor.dtype)
        # A sample may have missed a block with gaps, or the rows that are on no diagonals.
        if tuned.nnz == tensor.nnz and _bytes_of(tuned) <= _MOST_GROWTH * size:
            tensor._choice = Choice(encoding, _bytes_of(tuned) / tensor.nnz)
            return
        tensor._converted.clear()


def _bytes_of(tensor: Tensor) -> int:
    """What a product reads of it. Only a loop that needs the rows in order reads `slots`."""
    pairs = zip(layout_of(tensor._encoding).fields, tensor._buffers, strict=True)
    return sum(buffer.nbytes for field, buffer in pairs if field.name != "slots")
