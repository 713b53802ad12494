"""A cluster with a stack's own objects and settings, run by the real schedulers and operators."""
