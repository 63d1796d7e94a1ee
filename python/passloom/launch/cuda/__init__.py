"""The target `cuda`: PTX from MLIR, launched through NVIDIA's driver."""
