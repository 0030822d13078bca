"""Cell types from single-cell Hi-C."""
