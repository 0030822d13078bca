"""Plain functions from arrays to matplotlib figures, a module for each subject."""
