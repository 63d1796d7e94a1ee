"""The frames of a traceback that a user has written."""

import traceback

from passloom_plugin.core.errors import Diagnostic, Position


def traceback_notes(error: BaseException) -> list[Diagnostic]:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    origin = Position(frame.filename, frame.lineno or 0, (frame.colno or 0) + 1)
    return [Diagnostic("note", f"raised in {frame.name}", origin)]
