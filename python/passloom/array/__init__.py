"""`passloom.einsum`: from subscripts and operands to a plan, to linalg, to a kernel."""
