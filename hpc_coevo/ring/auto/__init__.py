"""lipi-auto: its cell, its two recipes for training, and the settings that follow from the data."""
