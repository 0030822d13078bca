"""The verbs: each plans a run, computes it in partitions and commits it."""

VERBS = (
    *("ingest", "impute", "embed", "classify", "reference", "predict", "cluster", "score"),
    *("compare", "report", "export", "cells", "qc", "info", "log", "tag", "copy", "verify", "gc"),
    *("simulate", "demo"),
)
"""Each is the function of that name in its package here, and in its module of `cli`."""

_ADMIN = ("info", "log", "tag", "copy", "verify", "gc")


def module_of(verb: str) -> str:
    return f"{__name__}.admin.{verb}" if verb in _ADMIN else f"{__name__}.{verb}"
