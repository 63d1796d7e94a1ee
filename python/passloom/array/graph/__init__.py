"""The expression graph, and the functions that build it. Nothing here knows of loops or IR."""
