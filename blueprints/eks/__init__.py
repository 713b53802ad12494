"""Blueprints for Amazon EKS."""
