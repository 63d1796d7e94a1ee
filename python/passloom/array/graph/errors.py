"""Errors that are also of the class that NumPy raises, as other libraries catch those."""

from passloom_plugin.core.errors import PassloomError


class ShapeError(PassloomError, ValueError):
    pass


class UnsupportedError(PassloomError, TypeError):
    pass


class OutOfRangeError(PassloomError, IndexError):
    pass
