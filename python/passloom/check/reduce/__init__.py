"""Shrinks a failing program, its data and its pipeline, and writes them as a lit test."""

from passloom.check.reduce.lit_test import lit_test
from passloom.check.reduce.reducer import Failure, Reducer, UnsteadyError

__all__ = ["Failure", "Reducer", "UnsteadyError", "lit_test"]
