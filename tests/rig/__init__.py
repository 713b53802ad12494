"""Real programs on loopback, as judges of the product. See docs/contributing/testing.md."""
