"""DAGA and its baselines behind one batched ask/tell interface."""
