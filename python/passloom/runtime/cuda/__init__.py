"""Launches PTX through NVIDIA's driver."""
