"""Asks a cloud, read-only, whether a blueprint can be deployed there."""
