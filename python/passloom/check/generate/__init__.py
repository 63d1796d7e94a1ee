"""Random programs that are valid, always end, and have no undefined behaviour on any data."""

from passloom.check.generate.arguments import sampled_arguments
from passloom.check.generate.programs import FAMILIES, Program, generate, program_seeds

__all__ = ["FAMILIES", "Program", "generate", "program_seeds", "sampled_arguments"]
