"""scikit-learn estimators, their evaluation, and their weights as arrays."""
