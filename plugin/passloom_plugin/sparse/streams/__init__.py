"""Ops that move entries and compute nothing, as streams of entries with new coordinates."""
