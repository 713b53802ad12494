"""Blueprints to files: Terraform through CDKTF, and jobs with their runbook."""
