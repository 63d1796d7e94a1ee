"""Reads and writes matrices and tensors."""

from passloom.files.formats import check_writable, is_text, load, save_all
from passloom.files.printing import write_text

__all__ = ["check_writable", "is_text", "load", "save_all", "write_text"]
