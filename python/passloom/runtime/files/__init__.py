"""Reads and writes matrices and tensors."""

from passloom.runtime.files.formats import check_writable, is_text, load, save, save_all
from passloom.runtime.files.printing import write_text

__all__ = ["check_writable", "is_text", "load", "save", "save_all", "write_text"]
