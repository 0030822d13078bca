"""The multiview model: a ridge regression on each view of a cell, joined by a depth-aware LDA."""
