"""Fitness functions and readers of instance files."""
