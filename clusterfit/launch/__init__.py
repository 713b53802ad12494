"""What a container or a batch script starts, and how its processes find each other."""
