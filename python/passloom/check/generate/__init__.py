"""Random programs that are valid, always end, and have no undefined behaviour on any data."""

from passloom.check.defaults import FAMILIES
from passloom.check.generate.programs import Program, generate, program_seeds

__all__ = ["FAMILIES", "Program", "generate", "program_seeds"]
