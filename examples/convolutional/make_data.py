"""Stands in for your own data: 12x12 images of a blurred spot, with values from 0 to 255."""

from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
x, y, width = rng.uniform([2, 2, 1], [9, 9, 3], (600, 3)).T[..., None, None]
rows, columns = np.indices((12, 12))
images = 255 * np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * width**2))
np.save(Path(__file__).with_name("images.npy"), images.astype(np.uint8))
