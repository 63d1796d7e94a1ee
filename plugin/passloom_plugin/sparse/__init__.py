"""From linalg on sparse tensors to iteration spaces, and on to scf loops."""
