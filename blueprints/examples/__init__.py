"""Ready-made jobs. Each module lists its `KINDS`, and sizes the `standard` ones to a pool."""
