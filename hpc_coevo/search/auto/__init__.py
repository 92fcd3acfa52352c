"""daga-auto: several searches that share one budget, with nothing to tune."""
