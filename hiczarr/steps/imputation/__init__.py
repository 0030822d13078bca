"""Building imputed runs, and reading them and the raw counts back."""
