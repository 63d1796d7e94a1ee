"""What a command line needs to know before the slow imports."""

DEFAULT_SECONDS = 30.0
DEFAULT_MEMORY = 4 << 30

FAMILY_SHARES = {"iterate": 7, "coiterate": 4, "linalg": 7, "specifier": 2}
"""The kinds of generated program, and how many of each there are in twenty."""
FAMILIES = tuple(FAMILY_SHARES)
