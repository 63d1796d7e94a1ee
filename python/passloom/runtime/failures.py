"""The errors of guards. A guard's code counts into the kernel's messages from 1, plus any kind."""

from collections.abc import Sequence

from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.runtime import TOO_NARROW


class IndexWidthError(PassloomError):
    """A sparse tensor outgrew the width of its positions or coordinates."""


def guard_error(code: int, messages: Sequence[str], first: int, second: int) -> PassloomError:
    kind = IndexWidthError if code & TOO_NARROW else PassloomError
    return kind(messages[code % TOO_NARROW - 1].format(first, second))
