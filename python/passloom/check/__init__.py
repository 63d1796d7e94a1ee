"""Tells whether passes change what a program means."""
