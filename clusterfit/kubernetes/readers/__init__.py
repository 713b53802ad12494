"""Each kind of job, reduced to the one workload shape."""
