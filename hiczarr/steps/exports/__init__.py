"""What each target of `export` gathers from a store."""
