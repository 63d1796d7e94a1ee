"""Pieces of the text of a `gpu.func` kernel. Nothing here imports MLIR."""

_ELEMENTS = {"b": "i1"} | {f"{kind}{n}": f"{kind}{8 * n}" for kind in "if" for n in (1, 2, 4, 8)}


def kernel_source(parameters, body, *, beside="", attributions=""):
    return f"""gpu.module @shaders {{
      {beside}
      gpu.func @main({parameters}) {attributions} kernel {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        {body}
        gpu.return
      }}
    }}"""


def element_of(array):
    return _ELEMENTS["b" if array.dtype == bool else f"{array.dtype.kind}{array.itemsize}"]
