"""The verbs: each plans a run, computes it in partitions and commits it."""
