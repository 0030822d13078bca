"""Where work runs: schedulers, the memory budget and progress."""
