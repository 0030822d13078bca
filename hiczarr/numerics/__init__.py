"""Arrays in, arrays out. Nothing here knows a path, a store or a scheduler."""
