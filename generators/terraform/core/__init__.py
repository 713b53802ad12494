"""What the Terraform of every cloud is built from."""
