"""What a job runs. A program is chosen by accelerator, never by cloud."""
