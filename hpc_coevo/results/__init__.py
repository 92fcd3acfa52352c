"""Finished runs as users get them: `Result`, and exports."""
