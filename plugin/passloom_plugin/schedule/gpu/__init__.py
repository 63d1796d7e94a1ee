"""The schedule of a GPU: loop nests become kernels, and the rest a plan of launches."""
