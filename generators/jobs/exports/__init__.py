"""Other ways to run a job: TorchX, GitHub Actions, Vertex AI and TPU VMs."""
