"""The work of `compare`, and its result."""
