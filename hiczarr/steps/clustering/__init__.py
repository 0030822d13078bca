"""The work of `cluster`, and its result."""
