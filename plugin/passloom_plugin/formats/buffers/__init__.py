"""Turns sparse tensors into their buffers and a storage specifier."""
