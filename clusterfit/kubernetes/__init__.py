"""Kubernetes objects as workloads, how they fit nodes, and the client."""
