"""An EKS blueprint as CDKTF constructs."""

from generators.terraform.eks.construct import EksCluster

__all__ = ["EksCluster"]
