"""Sparse storage: encodings, levels, buffers, and the specifier that holds their sizes."""
