"""The optimizer: from a graph to a program of loop nests. No IR is involved."""
