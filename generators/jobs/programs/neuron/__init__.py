"""Programs for Trainium."""
