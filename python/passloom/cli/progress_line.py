"""One line on stderr that says how far a long job has come."""

import sys
import time
from contextlib import AbstractContextManager

_TERMINAL_SECONDS, _LOG_SECONDS = 0.1, 5.0


class ProgressLine(AbstractContextManager["ProgressLine"]):
    """On a terminal the line is redrawn. In a log a new one comes every few seconds."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._started = self._shown = time.monotonic()
        self._text, self._is_logged = "", True

    def __exit__(self, *exception: object) -> None:
        if not self._is_logged:
            self._write("\n")

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def update(self, text: str) -> None:
        self._text, self._is_logged = text, False
        pause = _TERMINAL_SECONDS if self._is_terminal else _LOG_SECONDS
        if time.monotonic() - self._shown >= pause:
            self._write("" if self._is_terminal else "\n")

    def _write(self, end: str) -> None:
        self._shown, self._is_logged = time.monotonic(), bool(end)
        start = "\r\x1b[K" if self._is_terminal else ""
        print(f"{start}{self._text}", end=end, file=sys.stderr, flush=True)
