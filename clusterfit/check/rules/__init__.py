"""Whether a job is admitted and placed. `runtime` has what can go wrong once it starts."""
