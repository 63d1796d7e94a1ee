"""Calls a plan: machine code that computes by launching kernels on a device."""
