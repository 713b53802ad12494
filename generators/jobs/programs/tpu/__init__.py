"""Programs for TPUs."""
