"""Evaluating solutions: counting them, and calling the user's fitness here or on workers."""
