"""Whatever gives a cluster: stack files and snapshots."""
