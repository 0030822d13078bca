"""Kernels that are vectorised by hand, and the instructions that they are written in."""
