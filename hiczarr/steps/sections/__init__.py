"""The sections of a report. Each reads the store, and none writes to it."""
