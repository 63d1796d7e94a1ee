"""The errors of guards. A guard's code counts into the kernel's messages from 1, plus any kind."""

from collections.abc import Sequence

from passloom_plugin.core.errors import PassloomError

TOO_NARROW = 1 << 30
"""The kind of an `IndexWidthError`. Bundles depend on it."""


class IndexWidthError(PassloomError):
    """A sparse tensor outgrew the width of its positions or coordinates."""


def guard_error(code: int, messages: Sequence[str], first: int, second: int) -> PassloomError:
    kind = IndexWidthError if code & TOO_NARROW else PassloomError
    return kind(messages[code % TOO_NARROW - 1].format(first, second))
