"""The typed settings, overrides and sweeps."""
