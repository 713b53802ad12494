"""A blueprint as Terraform for Google Kubernetes Engine."""

from generators.terraform.gke.construct import GkeCluster

__all__ = ["GkeCluster"]
