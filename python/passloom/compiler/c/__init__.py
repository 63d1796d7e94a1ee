"""A bundle's interface for C: a header, and the functions that it declares."""
