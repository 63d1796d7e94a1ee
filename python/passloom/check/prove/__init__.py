"""Proves that passes keep a function's meaning, by interpreting it on symbols: docs/proving.md."""
