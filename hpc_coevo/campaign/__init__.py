"""From settings to finished runs: the run loop, local workers, Slurm and status."""
