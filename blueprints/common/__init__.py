"""Declarations that every platform takes: queues, jobs, volumes, capacity and state."""
