"""Random programs that are valid, always end, and have no undefined behaviour on any data."""

from passloom.check.defaults import FAMILIES
from passloom.check.generate.programs import GeneratedProgram, generate, program_seeds

__all__ = ["FAMILIES", "GeneratedProgram", "generate", "program_seeds"]
