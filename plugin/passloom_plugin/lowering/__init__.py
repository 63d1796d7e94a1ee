"""The steps from scheduled loops to the LLVM dialect, and the pipeline that orders them all."""
