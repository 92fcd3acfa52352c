"""daga-auto: two searches that share one budget, with nothing to tune."""
