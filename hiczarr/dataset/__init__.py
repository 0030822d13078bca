"""A study as every step sees it: its cells, their table, quality control and raw counts."""
