"""Real programs on loopback, as judges of what the product generates. See docs/testing.md."""
