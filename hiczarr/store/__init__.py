"""Our format: locations, the log, runs and their files."""
