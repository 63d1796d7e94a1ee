"""Lowers the insertion of single entries into sparse tensors."""
