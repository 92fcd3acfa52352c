"""From settings to finished runs: the run loop, claims, local workers, status and check."""
