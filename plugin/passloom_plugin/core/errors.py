"""The base error, apart from the rest because exported kernels raise it without MLIR."""


class PassloomError(Exception):
    """Base of every error that passloom raises on purpose."""
