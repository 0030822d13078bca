"""The parts of `ingest`: survey the files, plan cells, read them, and commit one batch."""
