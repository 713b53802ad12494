"""Blueprints for Google Kubernetes Engine."""
