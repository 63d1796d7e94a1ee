"""NVIDIA's GPUs, through their driver."""
