"""The tools around blueprints: the command line, the job checker, and cloud checks."""
