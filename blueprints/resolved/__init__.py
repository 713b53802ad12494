"""What a blueprint resolves to. Terraform, jobs and checks read only these values."""
