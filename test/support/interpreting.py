"""Reads MLIR text into the reference interpreter."""

import passloom
from passloom.check.interpreter import Program
from passloom.check.values import SparseValue


def program(source, passes=""):
    return Program(passloom.Pipeline(passes).run(source))


def densely(value):
    return value.toarray() if isinstance(value, SparseValue) else value
