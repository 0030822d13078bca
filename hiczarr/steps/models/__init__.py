"""The models that `classify` fits and `predict` applies, and what the two steps share."""
