"""Writing a stack out, and saying what to do with it."""
