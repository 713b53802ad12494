"""Reading files as people keep them, with the line of every value."""
