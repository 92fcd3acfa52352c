"""Every timing beside its peer. Run `python -m benchmarks` on an otherwise idle machine."""
